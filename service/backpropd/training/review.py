"""Scores a fitted model, for a small share of what its training cost."""

from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.evaluation import findings
from backpropd.evaluation.importance import Sample, importances
from backpropd.evaluation.scoring import Scorer
from backpropd.model import Model
from backpropd.model.architecture import multiplications
from backpropd.training.examples import Examples
from backpropd.training.fit import Judge, runs
from backpropd.training.stage import CRITERION, Fitted

_SMALL_TABLE = 100  # so few rows are meant to be fitted exactly


class Outcome(NamedTuple):
    model: Model
    evaluation: pb.Evaluation
    findings: list[pb.Finding]


def review(fitted: Fitted, examples: Examples) -> Outcome:
    model, judges = fitted.model, fitted.judges
    random = np.random.default_rng(model.spec.seed)
    # In rows through the whole model, each of which costs a third of a row of training.
    budget = max(fitted.rows_seen // 40, 10**8 // (len(model.members) * multiplications(model.network)))
    label = "validation rows" if examples.validation is None else "validation table"
    if not judges:
        rows = _some(random, examples.usable, min(max(budget, 1000), 20_000, 2**24 // len(model.head.scale)))
        judges = [Judge(model, rows)]
        label = "training rows" if len(rows) == len(examples.usable) else "a sample of the training rows"
    scorer = Scorer(model)
    for judge in judges:
        for rows in runs(judge.rows, model):
            truths, answers = examples.truths_of(rows), judge.model.predict(examples.inputs(rows))
            scorer.add(truths, answers)
    evaluation = scorer.evaluation(label)

    def sample(answerer: Model, rows: Array) -> Sample:
        return Sample(answerer, examples.inputs(rows), examples.truths_of(rows))

    each = min(max(budget // len(model.signature.inputs), 8), 2000 // len(judges))
    evaluation.importances.extend(importances([sample(j.model, _some(random, j.rows, each)) for j in judges]))

    shuffled = sample(model, random.permutation(_some(random, examples.usable, 2000)))
    found = [*examples.findings, *findings.weakness(evaluation, model), *findings.leaks(shuffled, evaluation)]
    if fitted.judges:
        found += findings.overfitting(fitted.history, CRITERION)
    elif len(examples.usable) <= _SMALL_TABLE:
        found += findings.misfit(evaluation, truths, answers)
    return Outcome(model, evaluation, found)


def _some(random: np.random.Generator, rows: Array, count: int) -> Array:
    return rows if count >= len(rows) else np.sort(random.choice(rows, count, replace=False, shuffle=False))
