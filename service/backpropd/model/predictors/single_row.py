"""A forward pass of one row, whose arithmetic takes less time than making arrays and choosing kernels would.

It calls the same kernels as any other pass, and saves about a fifth of a one-row HTTP call's CPU time.
"""

import numpy as np

from backprop.wire import Array
from backpropd.model.inputs.encoding import Encoding
from backpropd.nn import backprop, features
from backpropd.nn.fast.jit import specialised
from backpropd.nn.network import Network, Workspace
from backpropd.tables.frame import Frame


class SingleRowPass:
    """One thread's arrays, and the kernels for just their types. `frame` is any row that the model takes."""

    def __init__(
        self, encoding: Encoding, network: Network, members: Array, workspace: Workspace, frame: Frame
    ) -> None:
        channels = encoding.channels
        self._numbers, self._codes = channels.read(frame)
        self._readers = channels.readers_into(self._numbers, self._codes)
        self._text = channels.text
        self._features = encoding.features
        self._inputs = encoding.encode_at_once(frame, members.dtype)
        self._outputs = np.empty((1, network.layers[-1].neurons), members.dtype)
        self._model_arguments = (network, members)
        self._row_arguments = (np.zeros(1, np.int32), workspace, self._outputs)
        self._encode = specialised(
            features.encode[members.dtype], self._features, self._numbers, self._codes, self._inputs
        )
        self._predict = specialised(
            backprop.predict[members.dtype], *self._model_arguments, self._inputs, *self._row_arguments
        )

    def outputs(self, frame: Frame) -> Array | None:
        """None unless all are finite."""
        for read, into in self._readers:
            into[...] = read(frame)
        inputs = self._inputs
        if self._text.fields:
            inputs = inputs._replace(bags=self._text.bags([frame]))
        self._encode(self._features, self._numbers, self._codes, inputs)
        is_finite = self._predict(*self._model_arguments, inputs, *self._row_arguments)
        return self._outputs.copy() if is_finite else None
