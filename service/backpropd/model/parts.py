"""Other models inside a model: peers that it is averaged with, and forecasters that answer later dates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.chunks import selector
from backpropd.model.stored import Tensors, array, prefixed, require, under
from backpropd.tables.frame import Fields, Frame, has_numbers

_MOST_PARTS = 64


class Answerer(Protocol):
    @property
    def signature(self) -> pb.Signature: ...

    @property
    def fields(self) -> Fields: ...

    def predict(self, frame: Frame) -> list[Array]: ...

    def tensors(self) -> Tensors: ...


M = TypeVar("M", bound=Answerer)


class Trend(NamedTuple):
    """For each target, its change in one unit of time: as a share of its level, or else in its own units."""

    rates: Array
    slopes: Array

    def factors(self, target: int, ahead: Array) -> Array:
        """Growth goes on in a straight line, and decline never passes zero."""
        change = self.rates[target] * ahead
        return np.asarray(np.exp(change) if self.rates[target] < 0 else 1 + change)


class Part(NamedTuple, Generic[M]):
    weight: float
    model: M  # takes some or all of the whole model's inputs
    trend: Trend | None = None  # that was taken out of what it learnt from


class Horizon(NamedTuple):
    """Where forecasts begin."""

    column: int  # among the number columns
    end: float  # the last date that training had
    reach: float  # a trend flattens out, having gone on for about so long

    def ahead(self, times: Array) -> Array:
        return np.asarray(self.reach * -np.expm1((self.end - times) / self.reach))


@dataclass(frozen=True, eq=False)
class Parts(Generic[M]):
    peers: Sequence[Part[M]] = ()  # the model's own networks have the weight that these leave
    forecasters: Sequence[Part[M]] = ()
    horizon: Horizon | None = None

    @property
    def models(self) -> list[M]:
        return [part.model for part in (*self.peers, *self.forecasters)]

    @property
    def own_weight(self) -> float:
        return 1 - sum(part.weight for part in self.peers)

    def answer(self, frame: Frame, own: Callable[[Frame], list[Array]]) -> list[Array]:
        if self.horizon is None:
            return self._inside(frame, own)
        later = frame.numbers[:, self.horizon.column] > np.float64(self.horizon.end)
        count = np.count_nonzero(later)
        if count in (0, len(later)):
            return self._beyond(frame, self.horizon) if count else self._inside(frame, own)
        answers = []
        for inside, beyond in zip(
            self._inside(frame.take(~later), own), self._beyond(frame.take(later), self.horizon), strict=True
        ):
            answers.append(np.empty((len(later), *inside.shape[1:]), inside.dtype))
            answers[-1][~later], answers[-1][later] = inside, beyond
        return answers

    def tensors(self) -> Tensors:
        tensors = {} if self.horizon is None else {"horizon": np.array(self.horizon, np.float64)}
        for kind, parts in (("peer", self.peers), ("forecaster", self.forecasters)):
            for index, (weight, model, trend) in enumerate(parts):
                own = {"weight": np.array([weight], np.float64)} | (
                    {"trend": np.array(trend)} if trend else {}
                )
                tensors |= prefixed(f"{kind}{index}.", model.tensors() | own)
        return tensors

    @classmethod
    def load(cls, tensors: Tensors, whole: pb.Signature, load: Callable[[Tensors], M]) -> "Parts[M] | None":
        peers, forecasters = (_load(tensors, kind, whole, load) for kind in ("peer", "forecaster"))
        require(sum(part.weight for part in peers) < 1 and not any(part.trend for part in peers), "peer0")
        if not forecasters:
            require("horizon" not in tensors, "forecaster0")
            return cls(peers) if peers else None
        stored, numbers = array(tensors, "horizon", np.float64), sum(map(has_numbers, whole.inputs))
        require(len(stored) == 3 and 0 <= stored[0] < numbers and stored[2] > 0, "horizon")
        require(np.isclose(sum(part.weight for part in forecasters), 1), "forecaster0")
        return cls(peers, forecasters, Horizon(int(stored[0]), *stored[1:].tolist()))

    def _inside(self, frame: Frame, own: Callable[[Frame], list[Array]]) -> list[Array]:
        if not self.peers:
            return own(frame)
        weighted = [(part.weight, _answer(part.model, frame)) for part in self.peers]
        return _mean([(self.own_weight, own(frame)), *weighted])

    def _beyond(self, frame: Frame, horizon: Horizon) -> list[Array]:
        ahead, weighted = horizon.ahead(frame.numbers[:, horizon.column].astype(np.float64)), []
        for weight, model, trend in self.forecasters:
            answers = _answer(model, frame)
            if trend:
                answers = [
                    a * trend.factors(i, ahead) + trend.slopes[i] * ahead for i, a in enumerate(answers)
                ]
            weighted.append((weight, answers))
        return _mean(weighted)


def _answer(model: Answerer, frame: Frame) -> list[Array]:
    fields = model.fields
    return model.predict(frame if len(fields) == len(frame.fields) else selector(frame, fields)(frame))


def _mean(weighted: Sequence[tuple[float, list[Array]]]) -> list[Array]:
    first, *others = ([weight * answer for answer in answers] for weight, answers in weighted)
    return [sum(rest, answer) for answer, *rest in zip(first, *others, strict=True)]


def _load(tensors: Tensors, kind: str, whole: pb.Signature, load: Callable[[Tensors], M]) -> list[Part[M]]:
    parts: list[Part[M]] = []
    while f"{(name := f'{kind}{len(parts)}')}.weight" in tensors:
        own = under(f"{name}.", tensors)
        require(len(parts) < _MOST_PARTS and not {"peer0.weight", "forecaster0.weight"} & own.keys(), name)
        model, weight, trend = load(own), array(own, "weight", np.float64), None
        names = {field.name for field in model.signature.inputs}
        require(
            [field for field in whole.inputs if field.name in names] == list(model.signature.inputs), name
        )
        require(
            model.signature.targets == whole.targets and weight.shape == (1,) and 0 < weight[0] <= 1, name
        )
        if "trend" in own:
            stored = array(own, "trend", np.float64, 2)
            require(stored.shape == (2, len(whole.targets)) and whole.task == pb.TASK_REGRESSION, name)
            trend = Trend(*stored.copy())
        parts.append(Part(float(weight[0]), model, trend))
    return parts
