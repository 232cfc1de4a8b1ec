"""Says in plain words what a model's user should know."""

from collections.abc import Iterator

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Array
from backpropd.evaluation.importance import Sample
from backpropd.model import Model
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame

_MAX_MARKED_CLASSES = 5
_FEWEST_MARKED = 20
_MAX_LEAK_CHECKS = 2**15  # pairs of a column and a target


def weakness(evaluation: pb.Evaluation, model: Model) -> Iterator[pb.Finding]:
    names = []
    for target in evaluation.targets:
        own, trivial = target.metrics, target.baseline
        if model.head.is_regression:
            is_weak = own.rmse >= 0.99 * trivial.rmse > 0
        else:
            # Class weights and label smoothing spoil the log loss even of a model that ranks well.
            ranks_well = own.roc_auc > 0.5 + max(0.02, _auc_noise(target, evaluation.row_count))
            is_weak = own.log_loss > 0.98 * trivial.log_loss and not ranks_well
        if is_weak:
            names.append(target.name)
    if names:
        answer = model.head.baseline_words
        message = (
            f"The model is no better than the baseline: always the {answer} of {quoted(*names)}. "
            "The columns may say nothing about it, or training was too short or its rate too high."
        )
        yield finding("no_better_than_baseline", message, names, serious=True)


def overconfidence(evaluation: pb.Evaluation, spec: pb.TrainingSpec) -> Iterator[pb.Finding]:
    """Of a model that ranks well. Balanced weights and label smoothing spoil the log loss by design."""
    if spec.class_weight or spec.label_smoothing:
        return
    for target in evaluation.targets:
        own, trivial = target.metrics.log_loss, target.baseline.log_loss
        if own > 1.25 * trivial:
            message = (
                f"The probabilities of {quoted(target.name)} are worse than the classes' shares, with a log "
                f"loss of {own:.3g} against {trivial:.3g}. Trust the model's ranking of rows alone."
            )
            yield finding("worse_than_baseline", message, [target.name], serious=True)


def _auc_noise(target: pb.TargetEvaluation, rows: int) -> float:
    """2.5 standard errors of the ROC AUC of a random ranking. The size of the rarer side dominates it."""
    commonest = rows / 2
    if target.confusion:
        commonest = np.reshape(target.confusion, (len(target.classes), -1)).sum(axis=1).max()
    return float(2.5 * np.sqrt((1 / commonest + 1 / max(rows - commonest, 1)) / 12))


def underfitting(evaluation: pb.Evaluation, sample: Sample) -> Iterator[pb.Finding]:
    targets = sample.targets
    answers = sample.model.predict(sample.inputs)
    if not sample.model.head.is_regression:
        probabilities = np.min(
            [answer[np.arange(len(t)), t] for t, answer in zip(targets, answers, strict=True)], axis=0
        )
        unsure = int((probabilities < 0.6).sum())
        problem = (
            f"{unsure} of its {len(probabilities)} training rows are wrong or in doubt" if unsure else ""
        )
    else:
        poor = evaluation.metrics.HasField("r2") and evaluation.metrics.r2 < 0.8
        problem = f"R² on its own training rows is {evaluation.metrics.r2:.2f}" if poor else ""
    if problem:
        advice = (
            "It may be stuck in a local minimum: try another seed, more hidden neurons or longer training."
        )
        yield finding("did_not_fit", f"The network did not fit: {problem}. {advice}", serious=True)


def overfitting(losses: Array, best_epoch: int, *, weak: bool) -> Iterator[pb.Finding]:
    """From each epoch's training and validation loss.

    Epochs after the best count only for a weak model. A gap is normal if the validation loss fell a lot too.
    """
    first_held = losses[0, 1]
    train, held = losses[best_epoch - 1]
    if weak:
        train = losses[-1, 0]
    if held > 3 * train and held > 0.7 * first_held:
        message = (
            f"The network learns its training rows by heart: their loss fell to {train:.3g}, but that of the "
            f"held-out rows only to {held:.3g}. More rows would help most; so may dropout, weight decay or a "
            "smaller network."
        )
        yield finding("overfitting", message)


def leaks(sample: Sample, evaluation: pb.Evaluation) -> Iterator[pb.Finding]:
    """The sample's rows come shuffled."""
    if len(sample.inputs.fields) < 2 or sample.inputs.row_count < 40:
        return
    targets = sample.model.signature.targets
    found = []
    for importance in evaluation.importances[: max(_MAX_LEAK_CHECKS // len(targets), 3)]:
        name = importance.column
        for field, y_true in zip(targets, sample.targets, strict=True):
            if what := _leak(sample.inputs, name, field, y_true):
                found.append((name, f"{quoted(name)} {what}. Is it known before the answer is?"))
    # Each remedy names them all, so that one more job is enough.
    remedy = pb.Remedy(condition="if not", option="drop", values=dict.fromkeys(name for name, _ in found))
    for name, message in found:
        yield finding("target_leak", message, [name], remedy, serious=True)


def _leak(inputs: Frame, name: str, target: pb.Field, y_true: Array) -> str:
    """How the column gives the target away, if it does: by its numbers, or by its codes or words."""
    views = [inputs.values(name) if name in inputs.slots else inputs.texts[name].codes]
    if name in inputs.number_slots and name in inputs.code_slots:
        views.append(inputs.codes[:, inputs.code_slots[name]])
    for values in views:
        if gives_away(values[:2000], y_true[:2000]):
            return f"alone nearly gives {quoted(target.name)} away"
        if 0 < len(target.levels) <= _MAX_MARKED_CLASSES and (marked := _marked_class(values, y_true)):
            label, share = marked
            return f"marks {share:.0%} of the rows of {quoted(target.levels[label])}, and next to no others"
    return ""


def _marked_class(values: Array, labels: Array) -> tuple[int, float] | None:
    """A class most of whose rows have values that other classes almost never have, and that share of them."""
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    # Each common value, and the missing one, is a region. All rare values together are another.
    region = np.where(counts[kinds] >= 10, kinds + 1, 0)
    for label in np.unique(labels).tolist():
        own = labels == label
        if not _FEWEST_MARKED <= own.sum() <= 0.6 * len(labels):
            continue
        hits = np.bincount(region, own)
        if (share := hits[hits >= 0.98 * np.bincount(region)].sum() / own.sum()) >= 0.7:
            return label, float(share)
        # Among more than two classes, one often lies apart for good reason.
        if labels.max() == 1 and values.dtype.kind == "f":
            for tail in (values, -values):
                if (share := _share_in_pure_tail(tail, own)) >= 0.85:
                    return label, share
    return None


def _share_in_pure_tail(values: Array, is_own: Array) -> float:
    """The share of a class's rows that lie below a value under which other classes almost never do."""
    hits = is_own[np.argsort(values, kind="stable")].cumsum()
    is_pure = hits >= 0.995 * np.arange(1, len(hits) + 1)
    return float(hits[is_pure].max(initial=0) / is_own.sum())


def gives_away(values: Array, y_true: Array) -> bool:
    """Whether neighbours by these values nearly always agree on the target. The rows come shuffled."""

    def disagreement(ordered: Array) -> float:
        return float(np.mean(np.diff(ordered) != 0 if y_true.dtype.kind == "i" else np.diff(ordered) ** 2))

    # Between classes there must be a change, however well the column tells them apart.
    borders = (len(np.unique(y_true)) - 1) / len(y_true) if y_true.dtype.kind == "i" else 0
    when_shuffled = disagreement(y_true)
    share = 0.03 if y_true.dtype.kind == "i" else 0.005
    return (
        borders < when_shuffled / 5
        and disagreement(y_true[np.argsort(values, kind="stable")]) - borders < share * when_shuffled
    )
