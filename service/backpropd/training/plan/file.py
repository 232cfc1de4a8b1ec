"""A training plan as tensors: a JSON outline, and the arrays and messages that it refers to by name."""

from typing import Any

import numpy as np
import orjson
from google.protobuf.message import Message

from backprop import v1 as pb
from backpropd.model.predictors.forecaster import Trend
from backpropd.model.predictors.period import Period
from backpropd.model.stored import Tensors, as_array, message
from backpropd.training.holdout.splits import Split
from backpropd.training.plan.plan import (
    Candidate,
    ForecastPlan,
    Recipe,
    Scoring,
    SeriesPlan,
    TrainingPlan,
    Window,
)
from backpropd.training.rest import Sample

# Raise it when a stored plan, or the checkpoint around it, would be misread. Such jobs then start again.
FORMAT = 2

_OUTLINE = "plan.outline"
_RECORDS = {
    kind.__name__: kind
    for kind in (Candidate, ForecastPlan, Period, Recipe, Sample, Scoring, SeriesPlan, Split, Trend, Window)
}
_MESSAGES: dict[str, type[Message]] = {
    kind.__name__: kind for kind in (pb.Evaluation, pb.Finding, pb.Signature)
}


def plan_tensors(plan: TrainingPlan) -> Tensors:
    tensors: Tensors = {}

    def outlined(value: Any) -> Any:
        """orjson calls this for all that JSON has no form for."""
        if type(value).__name__ in _RECORDS:
            return {"$record": type(value).__name__, "fields": value._asdict()}
        name = f"plan.{len(tensors)}"
        if isinstance(value, Message):
            tensors[name] = as_array(value)
            return {"$message": type(value).__name__, "tensor": name}
        if _is_row_set(value):
            tensors[name] = np.packbits(np.bincount(value) > 0)
            return {"$rows": name}
        tensors[name] = value
        return {"$array": name}

    outline = orjson.dumps({"format": FORMAT, "plan": vars(plan)}, default=outlined)
    return tensors | {_OUTLINE: np.frombuffer(outline, np.uint8)}


def read_plan(tensors: Tensors) -> TrainingPlan | None:
    """None unless they hold a plan that this release can follow."""
    if _OUTLINE not in tensors:
        return None
    outline = orjson.loads(tensors[_OUTLINE].tobytes())
    if outline["format"] != FORMAT:
        return None
    return TrainingPlan(**_restored(outline["plan"], tensors))


def _restored(value: Any, tensors: Tensors) -> Any:
    match value:
        case {"$record": kind, "fields": fields}:
            return _RECORDS[kind](**_restored(fields, tensors))
        case {"$message": kind, "tensor": name}:
            return message(tensors, name, _MESSAGES[kind])
        case {"$rows": name}:
            return np.flatnonzero(np.unpackbits(tensors[name])).astype(np.int32)
        case {"$array": name}:
            return tensors[name]
        case dict():
            return {key: _restored(each, tensors) for key, each in value.items()}
        case list():
            return [_restored(each, tensors) for each in value]
    return value


def _is_row_set(values: Any) -> bool:
    """Ascending row numbers are stored as one bit for each row of the table."""
    return bool(values.dtype == np.int32 and (values[:1] >= 0).all() and (np.diff(values) > 0).all())
