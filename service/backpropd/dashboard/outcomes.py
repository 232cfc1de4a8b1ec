"""The answer for a typed row, with how sure it is and why."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backprop.prediction import Prediction, TargetPrediction
from backprop.reasons import Reason, strongest
from backprop.views import Finding
from backprop.wire import Cells
from backpropd.api.answers import encode_answer
from backpropd.core.answers import Asks, checked_asks
from backpropd.dashboard import options, row
from backpropd.dashboard.page import Visit

_MOST_LABELS, _MOST_REASONS = 6, 5


class Outcome(NamedTuple):
    target: TargetPrediction
    labels: Sequence[tuple[str, float]]  # the likeliest, with their probabilities
    reasons: Sequence[Reason]


class Tried(NamedTuple):
    outcomes: Sequence[Outcome]
    findings: Sequence[Finding]
    asked: dict[str, float]  # the threshold or the interval, for the calls that are shown
    lacks: Sequence[str]  # what this version cannot give


def asks_of(asked: dict[str, Any]) -> Asks:
    """What is tried on a page is no call that the model serves, and so is kept out of its drift."""
    asks = checked_asks(asked.get("threshold"), asked.get("interval"), asked.get("explain"))
    return asks._replace(monitored=False)


async def of_row(visit: Visit, version: pb.Version, entries: Sequence[row.Entry]) -> Tried:
    predictions = visit.service.predictions
    source = await predictions.load(version.name)
    cells = Cells(records=[await visit.work(row.record, entries)])
    asked, lacks = options.parse(visit.form, options.ANSWERING) | {"explain": True}, []
    while True:
        try:
            answer = Prediction([await predictions.predict(source, cells, encode_answer, asks_of(asked))])
            break
        except FailedPrecondition as error:  # A version that has no interval or no reasons still answers.
            if asked.pop(error.field, None) is None:
                raise
            lacks.append(error.message)
    asked.pop("explain", None)
    typed = {entry.field.name: entry.text for entry in entries}
    return Tried([_outcome(target, typed) for target in answer.targets], answer.findings, asked, lacks)


def _outcome(target: TargetPrediction, typed: dict[str, str]) -> Outcome:
    labels, reasons = [], []
    if target.probabilities is not None:
        [shares] = target.probabilities
        likeliest = np.argsort(-shares, kind="stable")[:_MOST_LABELS]
        labels = [(target.class_names[place], float(shares[place])) for place in likeliest]
    if why := target.explanation:
        cells = [typed[name] for name in why.columns]
        reasons = strongest(why.columns, cells, why.contributions[0].tolist(), _MOST_REASONS, bool(labels))
    return Outcome(target, labels, reasons)
