"""The answer for a typed row, with its probabilities or interval, and its explanation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backprop.prediction import Prediction, TargetPrediction
from backprop.reasons import Reason, top_reasons
from backprop.views import Finding
from backprop.wire import Cells
from backpropd.api.answers import encode_answer
from backpropd.core.answers import checked_options
from backpropd.dashboard import options, row
from backpropd.dashboard.page import Visit

_MAX_LABELS = 6
_MAX_REASONS = 5


class TargetOutcome(NamedTuple):
    target: TargetPrediction
    labels: Sequence[tuple[str, float]]  # the likeliest, with their probabilities
    reasons: Sequence[Reason]


class TriedRow(NamedTuple):
    outcomes: Sequence[TargetOutcome]
    findings: Sequence[Finding]
    asked: dict[str, float]  # the threshold or the interval, for the calls that are shown
    lacks: Sequence[str]  # what this version cannot give


async def of_row(visit: Visit, version: pb.Version, entries: Sequence[row.ColumnInput]) -> TriedRow:
    predictions = visit.service.predictions
    loaded = await predictions.load(visit.call, version.name)
    cells = Cells(records=[await visit.work(row.record, entries)])
    asked = options.parse(visit.form, options.ANSWERING) | {"explain": True}
    lacks = []
    while True:
        try:
            answer = Prediction(
                [
                    await predictions.predict(
                        visit.call, loaded, cells, encode_answer, checked_options(**asked)
                    )
                ]
            )
            break
        except FailedPrecondition as error:  # A version that has no interval or no reasons still answers.
            if asked.pop(error.field, None) is None:
                raise
            lacks.append(error.message)
    asked.pop("explain", None)
    typed = {entry.field.name: entry.text for entry in entries}
    return TriedRow([_outcome(target, typed) for target in answer.targets], answer.findings, asked, lacks)


def _outcome(target: TargetPrediction, typed: dict[str, str]) -> TargetOutcome:
    labels = []
    reasons = []
    if target.probabilities is not None:
        [probabilities] = target.probabilities
        likeliest = np.argsort(-probabilities, kind="stable")[:_MAX_LABELS]
        labels = [(target.class_names[place], float(probabilities[place])) for place in likeliest]
    if explanation := target.explanation:
        cells = [typed[name] for name in explanation.columns]
        reasons = top_reasons(
            explanation.columns, cells, explanation.contributions[0].tolist(), _MAX_REASONS, bool(labels)
        )
    return TargetOutcome(target, labels, reasons)
