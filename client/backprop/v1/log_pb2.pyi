from backprop.v1 import column_pb2 as _column_pb2
from backprop.v1 import dataset_pb2 as _dataset_pb2
from backprop.v1 import evaluation_pb2 as _evaluation_pb2
from backprop.v1 import sample_pb2 as _sample_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Period(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PERIOD_UNSPECIFIED: _ClassVar[Period]
    PERIOD_DAY: _ClassVar[Period]
    PERIOD_WEEK: _ClassVar[Period]
    PERIOD_MONTH: _ClassVar[Period]
PERIOD_UNSPECIFIED: Period
PERIOD_DAY: Period
PERIOD_WEEK: Period
PERIOD_MONTH: Period

class Log(_message.Message):
    __slots__ = ("model", "enabled", "key", "keep", "row_count", "outcome_count", "size_bytes", "dropped", "findings")
    class DroppedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ENABLED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_COUNT_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    model: str
    enabled: bool
    key: _containers.RepeatedScalarFieldContainer[str]
    keep: float
    row_count: int
    outcome_count: int
    size_bytes: int
    dropped: _containers.ScalarMap[str, int]
    findings: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Finding]
    def __init__(self, model: _Optional[str] = ..., enabled: bool = ..., key: _Optional[_Iterable[str]] = ..., keep: _Optional[float] = ..., row_count: _Optional[int] = ..., outcome_count: _Optional[int] = ..., size_bytes: _Optional[int] = ..., dropped: _Optional[_Mapping[str, int]] = ..., findings: _Optional[_Iterable[_Union[_evaluation_pb2.Finding, _Mapping]]] = ...) -> None: ...

class EnableLogRequest(_message.Message):
    __slots__ = ("model", "key", "keep")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    model: str
    key: _containers.RepeatedScalarFieldContainer[str]
    keep: float
    def __init__(self, model: _Optional[str] = ..., key: _Optional[_Iterable[str]] = ..., keep: _Optional[float] = ...) -> None: ...

class DisableLogRequest(_message.Message):
    __slots__ = ("model", "delete")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    model: str
    delete: bool
    def __init__(self, model: _Optional[str] = ..., delete: bool = ...) -> None: ...

class GetLogRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: str
    def __init__(self, model: _Optional[str] = ...) -> None: ...

class AddOutcomesRequest(_message.Message):
    __slots__ = ("model", "options", "request_id", "chunk", "rows")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    model: str
    options: _column_pb2.ReadOptions
    request_id: str
    chunk: bytes
    rows: _sample_pb2.Rows
    def __init__(self, model: _Optional[str] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., request_id: _Optional[str] = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ...) -> None: ...

class AddOutcomesResponse(_message.Message):
    __slots__ = ("key_count", "matched_count", "unmatched_count", "findings")
    KEY_COUNT_FIELD_NUMBER: _ClassVar[int]
    MATCHED_COUNT_FIELD_NUMBER: _ClassVar[int]
    UNMATCHED_COUNT_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    key_count: int
    matched_count: int
    unmatched_count: int
    findings: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Finding]
    def __init__(self, key_count: _Optional[int] = ..., matched_count: _Optional[int] = ..., unmatched_count: _Optional[int] = ..., findings: _Optional[_Iterable[_Union[_evaluation_pb2.Finding, _Mapping]]] = ...) -> None: ...

class ForgetKeysRequest(_message.Message):
    __slots__ = ("model", "options", "chunk", "rows")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    model: str
    options: _column_pb2.ReadOptions
    chunk: bytes
    rows: _sample_pb2.Rows
    def __init__(self, model: _Optional[str] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ...) -> None: ...

class ForgetKeysResponse(_message.Message):
    __slots__ = ("row_count", "outcome_count", "datasets")
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_COUNT_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    row_count: int
    outcome_count: int
    datasets: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, row_count: _Optional[int] = ..., outcome_count: _Optional[int] = ..., datasets: _Optional[_Iterable[str]] = ...) -> None: ...

class GetLiveScoresRequest(_message.Message):
    __slots__ = ("model", "period")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    model: str
    period: Period
    def __init__(self, model: _Optional[str] = ..., period: _Optional[_Union[Period, str]] = ...) -> None: ...

class LiveScore(_message.Message):
    __slots__ = ("version", "start", "row_count", "logged_row_count", "outcome_share", "metrics", "standard_error", "baseline", "reported", "fallen")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    LOGGED_ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_SHARE_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    STANDARD_ERROR_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    REPORTED_FIELD_NUMBER: _ClassVar[int]
    FALLEN_FIELD_NUMBER: _ClassVar[int]
    version: str
    start: _timestamp_pb2.Timestamp
    row_count: int
    logged_row_count: int
    outcome_share: float
    metrics: _evaluation_pb2.Metrics
    standard_error: _evaluation_pb2.Metrics
    baseline: _evaluation_pb2.Metrics
    reported: _evaluation_pb2.Metrics
    fallen: str
    def __init__(self, version: _Optional[str] = ..., start: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., row_count: _Optional[int] = ..., logged_row_count: _Optional[int] = ..., outcome_share: _Optional[float] = ..., metrics: _Optional[_Union[_evaluation_pb2.Metrics, _Mapping]] = ..., standard_error: _Optional[_Union[_evaluation_pb2.Metrics, _Mapping]] = ..., baseline: _Optional[_Union[_evaluation_pb2.Metrics, _Mapping]] = ..., reported: _Optional[_Union[_evaluation_pb2.Metrics, _Mapping]] = ..., fallen: _Optional[str] = ...) -> None: ...

class LiveScores(_message.Message):
    __slots__ = ("scores", "recent", "findings", "serving")
    SCORES_FIELD_NUMBER: _ClassVar[int]
    RECENT_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    SERVING_FIELD_NUMBER: _ClassVar[int]
    scores: _containers.RepeatedCompositeFieldContainer[LiveScore]
    recent: _containers.RepeatedCompositeFieldContainer[LiveScore]
    findings: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Finding]
    serving: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, scores: _Optional[_Iterable[_Union[LiveScore, _Mapping]]] = ..., recent: _Optional[_Iterable[_Union[LiveScore, _Mapping]]] = ..., findings: _Optional[_Iterable[_Union[_evaluation_pb2.Finding, _Mapping]]] = ..., serving: _Optional[_Iterable[str]] = ...) -> None: ...

class CreateLogDatasetRequest(_message.Message):
    __slots__ = ("model", "since", "until", "options", "request_id")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    model: str
    since: _timestamp_pb2.Timestamp
    until: _timestamp_pb2.Timestamp
    options: _column_pb2.ReadOptions
    request_id: str
    def __init__(self, model: _Optional[str] = ..., since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...

class DownloadLogRequest(_message.Message):
    __slots__ = ("model", "since", "until")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    model: str
    since: _timestamp_pb2.Timestamp
    until: _timestamp_pb2.Timestamp
    def __init__(self, model: _Optional[str] = ..., since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class DownloadLogResponse(_message.Message):
    __slots__ = ("chunk",)
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    def __init__(self, chunk: _Optional[bytes] = ...) -> None: ...
