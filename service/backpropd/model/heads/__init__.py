"""One head for each kind of output. A spec gets the first in the table that serves it."""

from backprop import v1 as pb
from backpropd.model.heads.classification import BinaryHead, MulticlassHead, SoftmaxBinaryHead
from backpropd.model.heads.head import Head
from backpropd.model.heads.poisson import PoissonHead
from backpropd.model.heads.regression import RegressionHead
from backpropd.model.stored import require

HEADS: tuple[type[Head], ...] = (PoissonHead, RegressionHead, MulticlassHead, SoftmaxBinaryHead, BinaryHead)


def head_for(spec: pb.TrainingSpec, outputs: int = 0) -> type[Head]:
    """`outputs` is the width of an output layer that exists already."""
    outputs = outputs or (sum(spec.layers[-1].weights.shape[1:]) if spec.layers else 0)
    heads = [head for head in HEADS if head.serves(spec, outputs)]
    require(heads, "spec")  # a stored spec may lack an exact task
    return heads[0]
