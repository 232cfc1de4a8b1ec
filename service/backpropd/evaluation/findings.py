"""Says in plain words what a model's user should know."""

from collections.abc import Iterator

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Array
from backpropd.evaluation.importance import Sample, cells_of
from backpropd.model import Model
from backpropd.model.wording import finding


def weakness(evaluation: pb.Evaluation, model: Model) -> Iterator[pb.Finding]:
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
        answer = model.head.baseline_words
        message = (
            f"The model is no better than the baseline: always the {answer} of {quoted(*names)}. "
            "The columns may say nothing about it, or training was too short or its rate too high."
        )
        yield finding("no_better_than_baseline", message, names)


def misfit(evaluation: pb.Evaluation, truths: list[Array], answers: list[Array]) -> Iterator[pb.Finding]:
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


def overfitting(history: Array, criterion: int) -> Iterator[pb.Finding]:
    if not len(history):
        return
    best = int(history[:, criterion].argmin())
    (train, held), (last_train, last_held) = history[best, :2], history[-1, :2]
    start = history[0, 0]  # the yardstick: a loss next to nothing may double and mean nothing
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


def leaks(sample: Sample, evaluation: pb.Evaluation) -> Iterator[pb.Finding]:
    """The sample's rows come shuffled."""
    if len(sample.inputs.fields) < 2 or sample.inputs.row_count < 40:
        return
    for importance in evaluation.importances[:3]:
        values = cells_of(sample.inputs, importance.column)[0]
        for field, truth in zip(sample.model.signature.targets, sample.truths, strict=True):
            if _gives_away(values, truth):
                message = (
                    f"{quoted(importance.column)} alone nearly gives {quoted(field.name)} away. If it is not "
                    "known before the answer is, drop it and train again."
                )
                yield finding("target_leak", message, [importance.column])


def _gives_away(values: Array, truth: Array) -> bool:
    """Whether neighbours by these values nearly always agree on the target. The rows come shuffled."""

    def disagreement(ordered: Array) -> float:
        return float(np.mean(np.diff(ordered) != 0 if truth.dtype.kind == "i" else np.diff(ordered) ** 2))

    # Between classes there must be a change, however well the column tells them apart.
    borders = (len(np.unique(truth)) - 1) / len(truth) if truth.dtype.kind == "i" else 0
    by_chance = disagreement(truth)
    share = 0.03 if truth.dtype.kind == "i" else 0.005
    return (
        borders < by_chance / 5
        and disagreement(truth[np.argsort(values, kind="stable")]) - borders < share * by_chance
    )
