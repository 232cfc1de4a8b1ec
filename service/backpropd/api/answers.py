"""An answer as a Prediction message."""

import numpy as np

from backprop import v1 as pb
from backprop.wire import encode_tensor
from backpropd.core.answers import Answer


def encode_answer(answer: Answer, readable: bool = False) -> pb.Prediction:
    signature = answer.source.model.signature
    reply = pb.Prediction(
        version=answer.source.version, task=signature.task, findings=answer.findings, kept=answer.kept
    )
    for field, output in zip(signature.targets, answer.outputs, strict=True):
        if output.ndim == 1:
            reply.targets.add(
                name=field.name, kind=field.kind, values=encode_tensor(output, readable=readable)
            )
            continue
        chosen = output.argmax(axis=1).astype(np.int32)
        reply.targets.add(
            name=field.name,
            kind=field.kind,
            values=encode_tensor(chosen, readable=readable),
            classes=field.levels,
            probabilities=encode_tensor(output, readable=readable),
            labels=[field.levels[index] for index in chosen.tolist()] if readable else None,
        )
    return reply
