"""A trained model, and all that is computed from one.

Columns become a network's inputs by `encoders` and `inputs`, and its outputs become answers by one of the
`heads`. A model never changes, so threads may share it. Only errors of `backprop.errors` leave the package.
"""

from backpropd.model.model import Model
from backpropd.model.stored import Tensors

__all__ = ["Model", "Tensors"]
