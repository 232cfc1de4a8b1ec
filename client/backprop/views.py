"""Read-only views of the server's replies, in Python's own types.

`View` converts each field by its protobuf descriptor. The subclasses mostly add type hints;
`protos/` says what each field means.
"""

from collections.abc import Mapping, MutableSequence
from datetime import UTC, datetime
from typing import Any, ClassVar

import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp

from backprop import v1 as pb
from backprop.enums import enum_names
from backprop.remedies import as_keyword, with_remedies
from backprop.wire import decode_tensor


class View:
    """Enums become lower-case strings, times datetimes and tensors arrays. Unset fields are None."""

    _by_name: ClassVar[dict[str, type["View"]]] = {}
    _message: Any

    def __init__(self, message: Any) -> None:
        self.__dict__["_message"] = message  # Skips __setattr__, which would dominate the cost of a view.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        View._by_name.setdefault(cls.__name__, cls)

    def __getattr__(self, name: str) -> Any:
        field = None if name.startswith("_") else self._message.DESCRIPTOR.fields_by_name.get(name)
        if field is None:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        if field.has_presence and not self._message.HasField(name):
            return None
        value = getattr(self._message, name)
        if isinstance(value, (float, int, str)) and not field.enum_type:
            return value
        if isinstance(value, Mapping):
            entry = field.message_type.fields_by_name["value"]
            return {key: _convert(value[key], entry) for key in sorted(value)}
        if isinstance(value, MutableSequence):
            return [_convert(item, field) for item in value]
        return _convert(value, field)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} is read-only")
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._message.DESCRIPTOR.fields_by_name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self._message == other._message

    def __repr__(self) -> str:
        shown = {field.name: repr(getattr(self, field.name)) for field, _ in self._message.ListFields()}
        fields = (f"{name}={text if len(text) <= 200 else '...'}" for name, text in shown.items())
        return f"{self._message.DESCRIPTOR.name}({', '.join(fields)})"

    def to_dict(self) -> dict[str, Any]:
        """Every field, as JSON-compatible values."""
        return {field.name: plain(getattr(self, field.name)) for field in self._message.DESCRIPTOR.fields}


def _convert(value: Any, field: Any) -> Any:
    if field.enum_type:
        return enum_names(field.enum_type).get(value)
    if isinstance(value, pb.Tensor):
        return decode_tensor(value)
    if isinstance(value, Timestamp):
        return value.ToDatetime(UTC)
    return View._by_name.get(field.message_type.name, View)(value) if field.message_type else value


def plain(value: Any) -> Any:
    """Convert a view, an array or a list of them to JSON-compatible values."""
    if isinstance(value, View):
        return value.to_dict()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value.isoformat() if isinstance(value, datetime) else value


class Column(View):
    name: str
    kind: str
    missing: int
    distinct: int
    minimum: float | None
    maximum: float | None
    mean: float | None
    whole: bool
    levels: list[str]
    counts: list[int]
    remainders: list[str]
    texts_kept: bool

    @property
    def is_used(self) -> bool:
        """Whether a model can learn from it."""
        return self.kind not in ("id", "dropped") and (self.kind != "text" or self.texts_kept)


class Remedy(View):
    condition: str
    option: str
    column: str
    values: list[str]
    choices: list[str]


class Finding(View):
    code: str
    message: str
    columns: list[str]
    remedies: list[Remedy]
    serious: bool

    @property
    def subject(self) -> tuple[str, ...]:
        """A key for deduplication. In a stream, the last finding with a key counts all rows so far."""
        return (self.code, *self.columns)

    def __str__(self) -> str:
        """The message, followed by its remedies as keywords of the SDK."""
        return with_remedies(self.message, self.remedies, as_keyword)


class Metrics(View):
    accuracy: float | None
    balanced_accuracy: float | None
    log_loss: float | None
    roc_auc: float | None
    rmse: float | None
    mae: float | None
    r2: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    average_precision: float | None


class ThresholdScore(View):
    threshold: float
    flagged: float
    precision: float
    recall: float
    f1: float


class CalibrationBin(View):
    predicted: float
    actual: float
    row_count: int


class TargetEvaluation(View):
    name: str
    metrics: Metrics
    baseline: Metrics
    classes: list[str]
    confusion: list[int]
    actual: list[float]
    predicted: list[float]
    times: list[float]
    positive: str
    threshold: float | None
    thresholds: list[ThresholdScore]
    calibration: list[CalibrationBin]


class Importance(View):
    column: str
    importance: float


class Evaluation(View):
    rows: str
    scored_on: str
    row_count: int
    metrics: Metrics
    baseline: Metrics
    targets: list[TargetEvaluation]
    importances: list[Importance]
    version: str
    findings: list[Finding]
    method: str
    standard_error: Metrics | None
    folds: list[Metrics]
    spread: Metrics | None
    others: list["Evaluation"]
    trained_row_count: int | None
    baseline_method: str


class Difference(View):
    version: str
    metric: str
    difference: float
    lower: float
    upper: float
    better: str


class Comparison(View):
    evaluations: list[Evaluation]
    differences: list[Difference]
    verdict: str
    left_out_row_count: int
    entity_columns: list[str]


class ColumnDrift(View):
    name: str
    score: float
    drifted: bool
    message: str
    bins: list[str]
    expected: list[float]
    observed: list[float]


class Drift(View):
    version: str
    row_count: int
    columns: list[ColumnDrift]
    predictions: list[ColumnDrift]
    findings: list[Finding]


class Trial(View):
    number: int
    settings: View | None
    state: str
    score: float | None
    score_name: str
    first_score: float | None
    seconds: float
    weight: float
    error: str


class Progress(View):
    epoch: int
    epochs: int
    fraction: float
    train_loss: float | None
    validation_loss: float | None
    metric: float | None
    metric_name: str
    best_epoch: int
    rows_per_second: float
    seconds_left: float
    seconds: float
    stage: str
    trials: int
    leaders: list[Trial]


class Checkpoint(View):
    name: str
    progress: Progress
    size_bytes: int
    create_time: datetime


class Event(View):
    time: datetime
    actor: str
    action: str
    resource: str
    model: str
    detail: str


class Lineage(View):
    dataset: str
    data_hash: str
    parent: str
    author: str
    release: str
    dataset_display_name: str
    row_count: int
    validation_dataset: str
    validation_data_hash: str
    start_from: str
    requested_start_from: str
    requested_spec: View | None
    read_options: View | None
    read_like: str
    imported_from: str
    importer: str


class Pruned(View):
    name: str
    size_bytes: int


class PruneResult(View):
    """What was pruned or, after a dry run, what would be."""

    jobs: list[Pruned]
    versions: list[Pruned]
    datasets: list[Pruned]
    size_bytes: int

    @property
    def names(self) -> list[str]:
        return [each.name for each in (*self.jobs, *self.versions, *self.datasets)]
