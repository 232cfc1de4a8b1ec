"""A model's inputs and outputs as other programs know them: the same in JSON, as tensors and in ONNX."""

from typing import NamedTuple

import numpy as np
import orjson

from backprop import v1 as pb
from backprop.prediction import typed_labels
from backprop.wire import Array

MATRIX = "input"


class Target(NamedTuple):
    prediction: str  # the names of its two outputs
    probabilities: str
    labels: Array  # texts as objects, or numbers or booleans as in training. Empty for a regression.
    classes_json: str
    expected: str = ""  # the name of a third output, where there are several classes and they are numbers

    def values(self, output: Array) -> Array:
        """For each row, its label or its number."""
        return output if output.ndim == 1 else self.labels.take(output.argmax(axis=1))

    def expected_values(self, probabilities: Array) -> Array:
        values: Array = probabilities @ self.labels.astype(np.float64)
        return values


def targets_of(signature: pb.Signature) -> list[Target]:
    targets = []
    for field in signature.targets:
        suffix = f"_{field.name}" if len(signature.targets) > 1 else ""
        array = typed_labels(field.kind, *field.levels)
        if array.dtype.kind not in "bif" or not array.size:  # texts, or whole numbers too long for int64
            array = np.array(field.levels[:], object)
        classes = orjson.dumps(array.tolist()).decode()
        expected = f"expected{suffix}" if array.dtype.kind in "if" and array.size > 2 else ""
        targets.append(Target(f"prediction{suffix}", f"probabilities{suffix}", array, classes, expected))
    return targets


def matrix_columns(signature: pb.Signature) -> list[str]:
    """The columns of MATRIX, if the model learnt from an array of numbers. Others take a tensor a column."""
    if not all(field.name.isdecimal() and field.kind == pb.COLUMN_KIND_NUMBER for field in signature.inputs):
        return []
    unused = signature.unused if all(field.name.isdecimal() for field in signature.unused) else ()
    return [field.name for field in sorted([*signature.inputs, *unused], key=lambda field: field.position)]
