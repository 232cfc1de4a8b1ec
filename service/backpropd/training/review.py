"""Judges a model on held-out rows, and says in plain words what its user should know."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.nn.loss import SQUARED_DISTANCE
from backpropd.training.architecture import multiplications
from backpropd.training.evaluation import Scorer
from backpropd.training.examples import Examples
from backpropd.training.importance import gives_away, importances, places_of
from backpropd.training.model import Model
from backpropd.training.wording import finding, quoted

TRAIN_LOSS, VALIDATION_LOSS, METRIC, CRITERION = range(4)  # a history's columns. The least criterion is best.
_FEWEST_FOR_BRIER = 1000
_SMALL_TABLE = 100  # so few rows are meant to be fitted exactly


@dataclass(frozen=True)
class Outcome:
    model: Model
    evaluation: pb.Evaluation
    findings: list[pb.Finding]


class Validation:
    """The held-out rows. Each is answered by the members that never trained on it."""

    def __init__(self, examples: Examples, *, has_table: bool) -> None:
        self._examples, self.has_table = examples, has_table
        self.rows, self._judges = np.unique(np.concatenate(examples.held_out), return_counts=True)
        self._places = [self.rows.searchsorted(rows) for rows in examples.held_out]
        # A lone member grows overconfident long before the ensemble does, and log loss would stop it there.
        # The squared error of its probabilities is steadier, given enough rows.
        alone = len(examples.held_out) > 1 and not has_table and len(self.rows) >= _FEWEST_FOR_BRIER
        self.by_brier_score = alone and examples.targets.score != SQUARED_DISTANCE

    def __bool__(self) -> bool:
        return len(self.rows) > 0

    def outputs(
        self, model: Model, each: Callable[[Callable[[int], Array]], list[Array]] | None = None
    ) -> Array:
        def answer(member: int) -> Array:
            return model.outputs(self._examples.inputs, self._examples.held_out[member], member)

        answers = each(answer) if each else [answer(member) for member in range(len(self._places))]
        total = np.zeros((len(self.rows), answers[0].shape[1]), answers[0].dtype)
        for places, outputs in zip(self._places, answers, strict=True):
            total[places] += outputs
        total /= self._judges[:, None]
        return total


def review(
    model: Model, examples: Examples, validation: Validation, history: Array, rows_seen: int
) -> tuple[pb.Evaluation, list[pb.Finding]]:
    """The model's evaluation and findings, for a small share of what training on `rows_seen` rows cost."""
    random, members = np.random.default_rng(model.spec.seed), len(model.members)
    # In rows through the whole model, each of which costs a third of a row of training.
    budget = max(rows_seen // 40, 10**8 // (members * multiplications(model.network)))
    judges: list[tuple[int | None, Array]]
    if validation:
        rows, outputs = validation.rows, validation.outputs(model)
        label = "validation table" if validation.has_table else "validation rows"
        judges = [(None, rows)] if validation.has_table else list(enumerate(examples.held_out))
    else:
        every = examples.training[0]
        rows = _some(random, every, min(max(budget, 1000), 20_000, 2**24 // len(model.targets.scale)))
        outputs, judges = model.outputs(examples.inputs, rows), [(None, rows)]
        label = "training rows" if len(rows) == len(every) else "a sample of the training rows"
    scorer, answers = Scorer(model), model.decode(outputs)
    scorer.add([truth[rows] for truth in examples.truths], answers)
    evaluation = scorer.evaluation(label)

    each = min(max(budget // len(model.signature.inputs), 8), 2000 // len(judges))
    judges = [(member, _some(random, own, each)) for member, own in judges]
    evaluation.importances.extend(importances(model, examples.inputs, examples.truths, judges))

    findings = [*_weakness(evaluation, model), *_leaks(model, examples, evaluation, random)]
    if validation:
        findings += _overfitting(model, history)
    elif len(rows) <= _SMALL_TABLE:
        findings += _misfit(evaluation, [truth[rows] for truth in examples.truths], answers)
    return evaluation, findings


def _some(random: np.random.Generator, rows: Array, count: int) -> Array:
    return rows if count >= len(rows) else np.sort(random.choice(rows, count, replace=False, shuffle=False))


def _weakness(evaluation: pb.Evaluation, model: Model) -> Iterator[pb.Finding]:
    names = []
    for target in evaluation.targets:
        own, trivial = target.metrics, target.baseline
        if (
            target.classes
        ):  # balanced weights and label smoothing spoil the log loss of a model that ranks well
            ranks = own.roc_auc > 0.5 + max(0.02, 1.5 / np.sqrt(evaluation.row_count))
            weak = own.log_loss > 0.98 * trivial.log_loss and not ranks
        else:
            weak = own.rmse >= 0.99 * trivial.rmse > 0
        names += [target.name] * bool(weak)
    if names:
        answer = "mean" if model.signature.task == pb.TASK_REGRESSION else "most common class"
        message = (
            f"The model is no better than the baseline: always the {answer} of {quoted(*names)}. "
            "The columns may say nothing about it, or training was too short or its rate too high."
        )
        yield finding("no_better_than_baseline", message, names)


def _misfit(evaluation: pb.Evaluation, truths: list[Array], answers: list[Array]) -> Iterator[pb.Finding]:
    if evaluation.metrics.HasField("accuracy"):
        chances = np.min(
            [answer[np.arange(len(t)), t] for t, answer in zip(truths, answers, strict=True)], axis=0
        )
        unsure = int((chances < 0.6).sum())
        problem = f"{unsure} of its {len(chances)} training rows are wrong or in doubt" if unsure else ""
    else:
        poor = evaluation.metrics.HasField("r2") and evaluation.metrics.r2 < 0.8
        problem = f"R² on its own training rows is {evaluation.metrics.r2:.2f}" if poor else ""
    if problem:
        advice = (
            "It may be stuck in a local minimum: try another seed, more hidden neurons or longer training."
        )
        yield finding("did_not_fit", f"The network did not fit: {problem}. {advice}")


def _overfitting(model: Model, history: Array) -> Iterator[pb.Finding]:
    if not len(history):
        return
    best = int(history[:, CRITERION].argmin())
    (train, held), (last_train, last_held) = history[best, :2], history[-1, :2]
    start = history[0, TRAIN_LOSS]  # the yardstick: a loss next to nothing may double and mean nothing
    if held > 2 * train and held - train > 0.3 * start:
        sign = f"its validation loss is {held:.3g}, but its training loss only {train:.3g}"
    elif last_train < train and last_held - held > 0.5 * start:
        sign = (
            f"after it, the validation loss rose from {held:.3g} to {last_held:.3g} as the training loss fell"
        )
    else:
        return
    advice = "More rows would help most; so may dropout, weight decay or a smaller network."
    yield finding("overfitting", f"The network is overfitting. Epoch {best + 1:,} was kept; {sign}. {advice}")


def _leaks(
    model: Model, examples: Examples, evaluation: pb.Evaluation, random: np.random.Generator
) -> Iterator[pb.Finding]:
    rows = random.permutation(_some(random, examples.training[0], 2000))
    if len(model.signature.inputs) < 2 or len(rows) < 40:
        return
    places = places_of(model)
    for importance in evaluation.importances[:3]:
        block, column = places[importance.column][0]
        values = examples.inputs[block][rows, column]
        for field, truth in zip(model.signature.targets, examples.truths, strict=True):
            if gives_away(values, truth[rows]):
                message = (
                    f"{quoted(importance.column)} alone nearly gives {quoted(field.name)} away. If it is not "
                    "known before the answer is, drop it and train again."
                )
                yield finding("target_leak", message, [importance.column])
