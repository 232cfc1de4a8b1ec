"""A trained model: what answers rows, and what else training learnt about them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import xxhash

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.heads.head import Head
from backpropd.model.networks.architecture import multiplications
from backpropd.model.predictors import NetworkPredictor, Predictor, load_predictor
from backpropd.model.stored import Tensors, prefixed, under
from backpropd.tables.frame import Fields, Frame


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes, and threads may share it."""

    predictor: Predictor
    extras: Tensors = field(default_factory=dict)  # thresholds, intervals and all else that `predict` ignores

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> "Model":
        """Raises InvalidArgument unless they are a whole, consistent model."""
        return cls(load_predictor(tensors), under("extras.", tensors))

    def tensors(self) -> Tensors:
        return self.predictor.tensors() | prefixed("extras.", self.extras)

    def with_extras(self, extras: Tensors) -> "Model":
        return replace(self, extras=self.extras | extras)

    def with_head(self, head: Head) -> "Model":
        return replace(self, predictor=self.predictor.with_head(head))

    def predict(self, frame: Frame) -> list[Array]:
        """For each target, its [rows, classes] probabilities or its [rows] values. All are finite."""
        return self.predictor.predict(frame)

    @cached_property
    def main(self) -> NetworkPredictor:
        """The networks that take every input. They are described, traced and used for a warm start."""
        return self.predictor.networks[0]

    @property
    def signature(self) -> pb.Signature:
        return self.main.signature

    @property
    def spec(self) -> pb.TrainingSpec:
        return self.main.spec

    @property
    def head(self) -> Head:
        return self.main.head

    @property
    def fields(self) -> Fields:
        """The signature's inputs."""
        return self.main.fields

    @property
    def parameter_count(self) -> int:
        return sum(each.parameter_count for each in self.predictor.networks)

    @property
    def multiplications(self) -> int:
        """At most about so many answer one row."""
        return sum(len(each.members) * multiplications(each.network) for each in self.predictor.networks)

    @property
    def nbytes(self) -> int:
        return self.predictor.nbytes + sum(values.nbytes for values in self.extras.values())

    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128()
        for each in self.predictor.networks:
            digest.update(each.members.data)
        return digest.hexdigest()
