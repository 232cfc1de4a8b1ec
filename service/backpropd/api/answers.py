"""An answer as a Prediction message."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import encode_tensor
from backpropd.core.answers import Answer


def encode_answer(answer: Answer, readable: bool = False) -> pb.Prediction:
    signature = answer.source.model.signature
    # The rows of a file that are explained bring their inputs' cells, after the columns that were named.
    named = max(len(answer.kept) - len(signature.inputs), 0) if answer.reasons else len(answer.kept)
    reply = pb.Prediction(
        version=answer.source.version,
        task=signature.task,
        findings=answer.findings,
        kept=answer.kept[:named],
        cells=answer.kept[named:],
    )
    for field, output, rule in zip(signature.targets, answer.outputs, answer.rules, strict=True):
        if output.ndim == 1:
            reply.targets.add(
                name=field.name, kind=field.kind, values=encode_tensor(output, readable=readable)
            )
            continue
        chosen = rule.choose(output).astype(np.int32)
        target = reply.targets.add(
            name=field.name,
            kind=field.kind,
            values=encode_tensor(chosen, readable=readable),
            classes=field.levels,
            probabilities=encode_tensor(output, readable=readable),
            labels=[field.levels[index] for index in chosen.tolist()] if readable else None,
        )
        if rule.threshold is not None:
            target.threshold = rule.threshold
        if rule.positive is not None and (answer.reasons or rule.threshold is not None):
            target.positive = field.levels[rule.positive]
    for index, (lower, upper) in enumerate(answer.intervals):
        reply.targets[index].lower.CopyFrom(encode_tensor(lower, readable=readable))
        reply.targets[index].upper.CopyFrom(encode_tensor(upper, readable=readable))
    for index, (base, contributions) in enumerate(answer.reasons):
        explanation = reply.targets[index].explanation
        explanation.columns.extend(field.name for field in signature.inputs)
        explanation.base.CopyFrom(encode_tensor(base, readable=readable))
        explanation.contributions.CopyFrom(encode_tensor(contributions, readable=readable))
    return reply
