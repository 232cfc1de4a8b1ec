"""Scores a model's answers against the targets, beside the baseline's."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.evaluation.cautions import ExcessLoss, about_classes, worse_than_baseline
from backpropd.evaluation.overlap import Overlap
from backpropd.model import Model
from backpropd.model.checks import set_options
from backpropd.model.decisions.thresholds import rescalings_of, rules_of
from backpropd.model.heads.labels import given, known
from backpropd.model.heads.rule import Rule
from backpropd.model.heads.scores import ClassScores
from backpropd.model.wording import finding
from backpropd.tables import Batch, FindingTotals


def evaluate(model: Model, batches: Iterable[Batch], rules: Sequence[Rule] = ()) -> pb.Evaluation:
    """Scores labelled rows, and says how many of them the model was trained on. Raises InvalidArgument."""
    overlap = Overlap(model)
    evaluation = score_batches(model, batches, lambda batch, _: overlap.add(batch), rules)
    overlap.report(evaluation)
    return evaluation


def score_batches(
    model: Model,
    batches: Iterable[Batch],
    on_batch: Callable[[Batch, Sequence[Array]], None],
    rules: Sequence[Rule] = (),
) -> pb.Evaluation:
    """Also passes each batch and its answers to `on_batch`."""
    scorer = Scorer(model, rules, out_of_fold=False)
    read_findings = FindingTotals()
    for batch in batches:
        if batch.inputs.row_count:
            scorer.add(batch.targets, answers := model.predict(batch.inputs))
            on_batch(batch, answers)
        read_findings.add(batch)
    evaluation = scorer.evaluation(pb.SCORED_ON_GIVEN_ROWS, "given rows")
    evaluation.findings.extend(
        [*worse_than_baseline(model, evaluation, scorer.excess), *read_findings.findings]
    )
    return evaluation


class Scorer:
    """Takes rows a batch at a time, in bounded memory. Labels are chosen by `rules`, or the model's own."""

    def __init__(self, model: Model, rules: Sequence[Rule] = (), *, out_of_fold: bool = True) -> None:
        """`out_of_fold` says that the answers will come from the fold models, and so need rescaling."""
        self._fields = model.signature.targets
        self._rows = 0
        self._unlabelled = 0
        self._baselines = [model.head.baseline(index) for index in range(len(self._fields))]
        self._model = model
        self.excess = [ExcessLoss() for _ in self._fields]
        rescalings = rescalings_of(model) if out_of_fold else [None] * len(self._fields)
        self._scores = [
            (
                model.head.scores(index).under(rule, rescalings[index]),
                model.head.scores(index).under(Rule(rule.positive)),
            )
            for index, rule in enumerate(rules or rules_of(model))
        ]
        self._unseen = np.zeros(len(self._fields), np.int64)

    def add(
        self, targets: Sequence[Array], answers: Sequence[Array], baselines: Sequence[Array] = ()
    ) -> None:
        """`baselines` are each target's trivial answers, in place of the head's."""
        present = list(map(given, targets))
        scored = int(np.any(present, axis=0).sum())
        self._rows = self._rows + scored
        self._unlabelled = self._unlabelled + len(targets[0]) - scored
        self._unseen += [np.count_nonzero(rows & ~known(t)) for rows, t in zip(present, targets, strict=True)]
        for index, (y_true, answer, rows) in enumerate(zip(targets, answers, present, strict=True)):
            if rows.any():
                own, trivial = self._scores[index]
                baseline = self._baselines[index]
                usual = (
                    baselines[index][rows]
                    if baselines
                    else np.broadcast_to(baseline, (rows.sum(), *baseline.shape[1:]))
                )
                y_true = y_true[rows]
                answer = answer[rows]
                own.add(y_true, answer)
                trivial.add(y_true, usual)
                self.excess[index].add(self._model.head, index, y_true, answer, usual)

    def evaluation(self, scored_on: pb.ScoredOn, rows: str) -> pb.Evaluation:
        if not self._rows:
            raise InvalidArgument(f"no row has a value of {quoted(*(f.name for f in self._fields))}", "rows")
        evaluation = pb.Evaluation(scored_on=scored_on, rows=rows, row_count=self._rows)
        for field, (own, trivial), unseen in zip(
            self._fields, self._scores, self._unseen.tolist(), strict=True
        ):
            target = evaluation.targets.add(name=field.name, classes=field.levels)
            if own.count:
                target.MergeFrom(pb.TargetEvaluation(metrics=own.metrics(), baseline=trivial.metrics()))
                own.illustrate(target)
                if isinstance(own, ClassScores):
                    evaluation.findings.extend(about_classes(self._model.spec, field, own))
            if unseen:
                message = f"{quoted(field.name)} has a class that training never saw"
                message += f" in {counted(unseen, 'row')}, scored as wrong."
                evaluation.findings.append(finding("unseen_class", message, [field.name]))
        evaluation.metrics.CopyFrom(_mean([target.metrics for target in evaluation.targets]))
        evaluation.baseline.CopyFrom(_mean([target.baseline for target in evaluation.targets]))
        if self._unlabelled:
            message = f"Left out {counted(self._unlabelled, 'row')} for having no target."
            evaluation.findings.append(finding("missing_target", message))
        return evaluation


def metrics_of(
    model: Model, targets: Sequence[Array], answers: Sequence[Array], *, out_of_fold: bool
) -> pb.Metrics:
    """A `Scorer`'s mean metrics of these rows, without the baseline, findings or charts."""
    each = []
    rescalings = rescalings_of(model) if out_of_fold else [None] * len(targets)
    for index, (y_true, answer, rule) in enumerate(zip(targets, answers, rules_of(model), strict=True)):
        if (rows := given(y_true)).any():
            scores = model.head.scores(index).under(rule, rescalings[index])
            scores.add(*((y_true, answer) if rows.all() else (y_true[rows], answer[rows])))
            each.append(scores.metrics())
    return _mean(each)


def by_metric(metrics: Sequence[pb.Metrics]) -> dict[str, list[float]]:
    """Each metric's values, from those that have it."""
    values: dict[str, list[float]] = {}
    for one in metrics:
        for name, value in set_options(one).items():
            values.setdefault(name, []).append(value)
    return values


def _mean(metrics: Sequence[pb.Metrics]) -> pb.Metrics:
    values = by_metric(metrics)
    return pb.Metrics(**{name: sum(each) / len(each) for name, each in values.items()})
