"""An answer as a Prediction message."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import fill_tensor
from backpropd.core.answers import Answer


def encode_answer(
    answer: Answer, readable: bool = False, reply: pb.Prediction | None = None
) -> pb.Prediction:
    """Fills `reply`, if it is given. Each part is filled in place, since a copy costs more."""
    loaded, _, outputs, rules, intervals, shapley_values, findings, kept, _, _ = answer
    reply = pb.Prediction() if reply is None else reply
    reply.MergeFromString(loaded.blank_prediction)
    targets = reply.targets[:]
    for target, output, rule in zip(targets, outputs, rules, strict=True):
        if output.ndim == 1:
            fill_tensor(target.values, output, readable)
            continue
        chosen = rule.choose(output).astype(np.int32)
        fill_tensor(target.values, chosen, readable)
        fill_tensor(target.probabilities, output, readable)
        if readable:
            target.labels.extend(map(target.classes.__getitem__, chosen.tolist()))
        if rule.threshold is not None:
            target.threshold = rule.threshold
        if rule.positive is not None and (shapley_values or rule.threshold is not None):
            target.positive = target.classes[rule.positive]
    if findings:
        reply.findings.extend(findings)
    if kept:
        # When a file is explained, its input columns are kept too, after the columns that the caller named.
        named = max(len(kept) - loaded.input_count, 0) if shapley_values else len(kept)
        reply.kept.extend(kept[:named])
        reply.cells.extend(kept[named:])
    for index, (lower, upper) in enumerate(intervals):
        fill_tensor(targets[index].lower, lower, readable)
        fill_tensor(targets[index].upper, upper, readable)
    for index, (base, contributions) in enumerate(shapley_values):
        explanation = targets[index].explanation
        explanation.columns.extend(field.name for field in loaded.model.signature.inputs)
        fill_tensor(explanation.base, base, readable)
        fill_tensor(explanation.contributions, contributions, readable)
    return reply
