from backprop.v1 import column_pb2 as _column_pb2
from backprop.v1 import evaluation_pb2 as _evaluation_pb2
from backprop.v1 import sample_pb2 as _sample_pb2
from backprop.v1 import training_pb2 as _training_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PredictRequest(_message.Message):
    __slots__ = ("model", "rows", "readable", "threshold", "interval", "explain", "monitor")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    READABLE_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    MONITOR_FIELD_NUMBER: _ClassVar[int]
    model: str
    rows: _sample_pb2.Rows
    readable: bool
    threshold: float
    interval: float
    explain: bool
    monitor: bool
    def __init__(self, model: _Optional[str] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., readable: bool = ..., threshold: _Optional[float] = ..., interval: _Optional[float] = ..., explain: bool = ..., monitor: bool = ...) -> None: ...

class TargetPrediction(_message.Message):
    __slots__ = ("name", "kind", "values", "classes", "probabilities", "labels", "threshold", "positive", "lower", "upper", "explanation")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: _column_pb2.ColumnKind
    values: _sample_pb2.Tensor
    classes: _containers.RepeatedScalarFieldContainer[str]
    probabilities: _sample_pb2.Tensor
    labels: _containers.RepeatedScalarFieldContainer[str]
    threshold: float
    positive: str
    lower: _sample_pb2.Tensor
    upper: _sample_pb2.Tensor
    explanation: Explanation
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[_column_pb2.ColumnKind, str]] = ..., values: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., classes: _Optional[_Iterable[str]] = ..., probabilities: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., labels: _Optional[_Iterable[str]] = ..., threshold: _Optional[float] = ..., positive: _Optional[str] = ..., lower: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., upper: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., explanation: _Optional[_Union[Explanation, _Mapping]] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("columns", "contributions", "base")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedScalarFieldContainer[str]
    contributions: _sample_pb2.Tensor
    base: _sample_pb2.Tensor
    def __init__(self, columns: _Optional[_Iterable[str]] = ..., contributions: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., base: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("version", "task", "targets", "findings", "kept", "cells", "report")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    version: str
    task: _training_pb2.Task
    targets: _containers.RepeatedCompositeFieldContainer[TargetPrediction]
    findings: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Finding]
    kept: _containers.RepeatedCompositeFieldContainer[_sample_pb2.Series]
    cells: _containers.RepeatedCompositeFieldContainer[_sample_pb2.Series]
    report: TableReport
    def __init__(self, version: _Optional[str] = ..., task: _Optional[_Union[_training_pb2.Task, str]] = ..., targets: _Optional[_Iterable[_Union[TargetPrediction, _Mapping]]] = ..., findings: _Optional[_Iterable[_Union[_evaluation_pb2.Finding, _Mapping]]] = ..., kept: _Optional[_Iterable[_Union[_sample_pb2.Series, _Mapping]]] = ..., cells: _Optional[_Iterable[_Union[_sample_pb2.Series, _Mapping]]] = ..., report: _Optional[_Union[TableReport, _Mapping]] = ...) -> None: ...

class TableReport(_message.Message):
    __slots__ = ("columns", "kept_types", "max_row_count", "rejected")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    KEPT_TYPES_FIELD_NUMBER: _ClassVar[int]
    MAX_ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedScalarFieldContainer[str]
    kept_types: _containers.RepeatedScalarFieldContainer[str]
    max_row_count: int
    rejected: _containers.RepeatedCompositeFieldContainer[RejectedRow]
    def __init__(self, columns: _Optional[_Iterable[str]] = ..., kept_types: _Optional[_Iterable[str]] = ..., max_row_count: _Optional[int] = ..., rejected: _Optional[_Iterable[_Union[RejectedRow, _Mapping]]] = ...) -> None: ...

class RejectedRow(_message.Message):
    __slots__ = ("row", "line", "column", "reason", "cells")
    ROW_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    row: int
    line: int
    column: str
    reason: str
    cells: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, row: _Optional[int] = ..., line: _Optional[int] = ..., column: _Optional[str] = ..., reason: _Optional[str] = ..., cells: _Optional[_Iterable[str]] = ...) -> None: ...

class BatchPredictRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[PredictRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[PredictRequest, _Mapping]]] = ...) -> None: ...

class StreamBatchPredictRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[PredictRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[PredictRequest, _Mapping]]] = ...) -> None: ...

class PredictResult(_message.Message):
    __slots__ = ("prediction", "code", "message", "field", "remedies")
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    REMEDIES_FIELD_NUMBER: _ClassVar[int]
    prediction: Prediction
    code: int
    message: str
    field: str
    remedies: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Remedy]
    def __init__(self, prediction: _Optional[_Union[Prediction, _Mapping]] = ..., code: _Optional[int] = ..., message: _Optional[str] = ..., field: _Optional[str] = ..., remedies: _Optional[_Iterable[_Union[_evaluation_pb2.Remedy, _Mapping]]] = ...) -> None: ...

class BatchPredictResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[PredictResult]
    def __init__(self, results: _Optional[_Iterable[_Union[PredictResult, _Mapping]]] = ...) -> None: ...

class StreamPredictRequest(_message.Message):
    __slots__ = ("model", "options", "keep", "chunk", "rows", "threshold", "interval", "explain", "monitor", "report", "reject_rows")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    MONITOR_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    REJECT_ROWS_FIELD_NUMBER: _ClassVar[int]
    model: str
    options: _column_pb2.ReadOptions
    keep: _containers.RepeatedScalarFieldContainer[str]
    chunk: bytes
    rows: _sample_pb2.Rows
    threshold: float
    interval: float
    explain: bool
    monitor: bool
    report: bool
    reject_rows: bool
    def __init__(self, model: _Optional[str] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., keep: _Optional[_Iterable[str]] = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., threshold: _Optional[float] = ..., interval: _Optional[float] = ..., explain: bool = ..., monitor: bool = ..., report: bool = ..., reject_rows: bool = ...) -> None: ...

class EvaluateRequest(_message.Message):
    __slots__ = ("model", "options", "chunk", "rows", "dataset")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    model: str
    options: _column_pb2.ReadOptions
    chunk: bytes
    rows: _sample_pb2.Rows
    dataset: str
    def __init__(self, model: _Optional[str] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., dataset: _Optional[str] = ...) -> None: ...

class CompareRequest(_message.Message):
    __slots__ = ("models", "options", "chunk", "rows", "dataset")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedScalarFieldContainer[str]
    options: _column_pb2.ReadOptions
    chunk: bytes
    rows: _sample_pb2.Rows
    dataset: str
    def __init__(self, models: _Optional[_Iterable[str]] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., dataset: _Optional[str] = ...) -> None: ...

class Difference(_message.Message):
    __slots__ = ("version", "metric", "difference", "lower", "upper", "better")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCE_FIELD_NUMBER: _ClassVar[int]
    LOWER_FIELD_NUMBER: _ClassVar[int]
    UPPER_FIELD_NUMBER: _ClassVar[int]
    BETTER_FIELD_NUMBER: _ClassVar[int]
    version: str
    metric: str
    difference: float
    lower: float
    upper: float
    better: str
    def __init__(self, version: _Optional[str] = ..., metric: _Optional[str] = ..., difference: _Optional[float] = ..., lower: _Optional[float] = ..., upper: _Optional[float] = ..., better: _Optional[str] = ...) -> None: ...

class Comparison(_message.Message):
    __slots__ = ("evaluations", "differences", "verdict", "left_out_row_count", "entity_columns")
    EVALUATIONS_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCES_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    ENTITY_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    evaluations: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Evaluation]
    differences: _containers.RepeatedCompositeFieldContainer[Difference]
    verdict: str
    left_out_row_count: int
    entity_columns: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, evaluations: _Optional[_Iterable[_Union[_evaluation_pb2.Evaluation, _Mapping]]] = ..., differences: _Optional[_Iterable[_Union[Difference, _Mapping]]] = ..., verdict: _Optional[str] = ..., left_out_row_count: _Optional[int] = ..., entity_columns: _Optional[_Iterable[str]] = ...) -> None: ...

class MeasureDriftRequest(_message.Message):
    __slots__ = ("model", "options", "recent", "chunk", "rows", "dataset")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    RECENT_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    model: str
    options: _column_pb2.ReadOptions
    recent: bool
    chunk: bytes
    rows: _sample_pb2.Rows
    dataset: str
    def __init__(self, model: _Optional[str] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., recent: bool = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., dataset: _Optional[str] = ...) -> None: ...

class ColumnDrift(_message.Message):
    __slots__ = ("name", "score", "drifted", "message", "bins", "expected", "observed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    DRIFTED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    BINS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    name: str
    score: float
    drifted: bool
    message: str
    bins: _containers.RepeatedScalarFieldContainer[str]
    expected: _containers.RepeatedScalarFieldContainer[float]
    observed: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, name: _Optional[str] = ..., score: _Optional[float] = ..., drifted: bool = ..., message: _Optional[str] = ..., bins: _Optional[_Iterable[str]] = ..., expected: _Optional[_Iterable[float]] = ..., observed: _Optional[_Iterable[float]] = ...) -> None: ...

class Drift(_message.Message):
    __slots__ = ("version", "row_count", "columns", "predictions", "findings")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    PREDICTIONS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    version: str
    row_count: int
    columns: _containers.RepeatedCompositeFieldContainer[ColumnDrift]
    predictions: _containers.RepeatedCompositeFieldContainer[ColumnDrift]
    findings: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Finding]
    def __init__(self, version: _Optional[str] = ..., row_count: _Optional[int] = ..., columns: _Optional[_Iterable[_Union[ColumnDrift, _Mapping]]] = ..., predictions: _Optional[_Iterable[_Union[ColumnDrift, _Mapping]]] = ..., findings: _Optional[_Iterable[_Union[_evaluation_pb2.Finding, _Mapping]]] = ...) -> None: ...
