"""A pass of one row, whose arithmetic takes less time than making arrays and choosing kernels would."""

from collections.abc import Callable
from typing import Any

import numpy as np

from backprop.wire import Array
from backpropd.model.inputs.encoding import Encoding
from backpropd.nn import backprop, features
from backpropd.nn.network import Network, Workspace
from backpropd.tables.frame import Frame


class LoneRow:
    """One thread's arrays, and the kernels for just their types. `frame` is any row that the model takes."""

    def __init__(
        self, encoding: Encoding, network: Network, members: Array, space: Workspace, frame: Frame
    ) -> None:
        channels, dtype = encoding.channels, members.dtype
        self._numbers, self._codes = channels.read(frame)
        self._readers, self._text = channels.readers_into(self._numbers, self._codes), channels.text
        self._features, self._inputs = encoding.features, encoding.encode_at_once(frame, dtype)
        self._network, self._members, self._space = network, members, space
        self._rows, self._out = np.zeros(1, np.int32), np.empty((1, network.layers[-1].neurons), dtype)
        self._encode = _typed(
            features.encode[dtype], self._features, self._numbers, self._codes, self._inputs
        )
        self._predict = _typed(
            backprop.predict[dtype], network, members, self._inputs, self._rows, space, self._out
        )

    def outputs(self, frame: Frame) -> Array | None:
        """None unless all are finite."""
        for read, into in self._readers:
            into[...] = read(frame)
        inputs = self._inputs._replace(bags=self._text.bags([frame])) if self._text.fields else self._inputs
        self._encode(self._features, self._numbers, self._codes, inputs)
        is_finite = self._predict(self._network, self._members, inputs, self._rows, self._space, self._out)
        return self._out.copy() if is_finite else None


def _typed(kernel: Any, *arguments: Any) -> Callable[..., Any]:
    """The kernel's form for arguments of these very types, which it no longer checks."""
    kernel(*arguments)
    forms = list(getattr(kernel, "overloads", {}).values())  # none, where Numba is switched off
    form: Callable[..., Any] = forms[0].entry_point if len(forms) == 1 else kernel
    return form
