"""An answer as a Prediction message."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import fill_tensor
from backpropd.core.answers import Answer


def encode_answer(
    answer: Answer, readable: bool = False, reply: pb.Prediction | None = None
) -> pb.Prediction:
    """Into `reply`, if it is given. Each part is filled where it lies, as a copy costs more."""
    source, outputs, rules, intervals, reasons, findings, kept = answer
    reply = pb.Prediction() if reply is None else reply
    reply.MergeFromString(source.blank_prediction)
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
        if rule.positive is not None and (reasons or rule.threshold is not None):
            target.positive = target.classes[rule.positive]
    if findings:
        reply.findings.extend(findings)
    if kept:
        # The rows of a file that are explained bring their inputs' cells, after the columns that were named.
        named = max(len(kept) - source.input_count, 0) if reasons else len(kept)
        reply.kept.extend(kept[:named])
        reply.cells.extend(kept[named:])
    for index, (lower, upper) in enumerate(intervals):
        fill_tensor(targets[index].lower, lower, readable)
        fill_tensor(targets[index].upper, upper, readable)
    for index, (base, contributions) in enumerate(reasons):
        explanation = targets[index].explanation
        explanation.columns.extend(field.name for field in source.model.signature.inputs)
        fill_tensor(explanation.base, base, readable)
        fill_tensor(explanation.contributions, contributions, readable)
    return reply
