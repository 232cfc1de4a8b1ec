"""The weighted mean of several ensembles' answers, as a search publishes it.

The main ensemble lies at the root of the file. Each other member lies under "peerN.", with its `weight`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from backprop.wire import Array
from backpropd.model.heads.head import Head
from backpropd.model.predictors.network import NetworkPredictor
from backpropd.model.predictors.predictor import (
    Predictor,
    require_fit,
    stored_members,
    weighted_sum,
    with_only,
)
from backpropd.model.stored import Tensors, prefixed, require
from backpropd.tables.frame import Frame

if TYPE_CHECKING:
    from backpropd.model.onnx.columns import Columns
    from backpropd.model.onnx.graph import Value


class BlendMember(NamedTuple):
    weight: float
    network: NetworkPredictor


@dataclass(frozen=True, eq=False)
class Blend:
    main: NetworkPredictor  # has the weight that the others leave
    others: Sequence[BlendMember]

    @classmethod
    def around(cls, main: NetworkPredictor, tensors: Tensors) -> Predictor:
        """`main` itself, unless the tensors hold other members. Raises InvalidArgument."""
        others: list[BlendMember] = []
        for weight, own in stored_members(tensors, "peer"):
            network = NetworkPredictor.from_tensors(own)
            require_fit(network.signature.inputs, network, main.signature, f"peer{len(others)}")
            others.append(BlendMember(weight, network))
        require(sum(member.weight for member in others) < 1, "peer0")
        return cls(main, others) if others else main

    @property
    def networks(self) -> Sequence[NetworkPredictor]:
        return [member.network for member in self._members]

    @property
    def time_columns(self) -> set[str]:
        return set()

    @property
    def nbytes(self) -> int:
        return sum(network.nbytes for network in self.networks)

    def predict(self, frame: Frame) -> list[Array]:
        weighted = [
            (weight, network.predict(with_only(frame, network.fields))) for weight, network in self._members
        ]
        return self.main.head.bounded(weighted_sum(weighted))

    def onnx(self, columns: "Columns") -> list["Value"]:
        weighted = [(weight, network.onnx(columns.only(network.fields))) for weight, network in self._members]
        return self.main.head.onnx_bounded(weighted_sum(weighted))

    def tensors(self) -> Tensors:
        tensors = self.main.tensors()
        for index, (weight, network) in enumerate(self.others):
            own = network.tensors() | {"weight": np.array([weight], np.float64)}
            tensors |= prefixed(f"peer{index}.", own)
        return tensors

    def with_head(self, head: Head) -> "Blend":
        return replace(self, main=self.main.with_head(head))

    @cached_property
    def _members(self) -> list[BlendMember]:
        main_weight = 1 - sum(member.weight for member in self.others)
        return [BlendMember(main_weight, self.main), *self.others]
