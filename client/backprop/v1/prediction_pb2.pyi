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
    __slots__ = ("model", "rows", "readable")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    READABLE_FIELD_NUMBER: _ClassVar[int]
    model: str
    rows: _sample_pb2.Rows
    readable: bool
    def __init__(self, model: _Optional[str] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., readable: bool = ...) -> None: ...

class TargetPrediction(_message.Message):
    __slots__ = ("name", "kind", "values", "classes", "probabilities", "labels")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: _column_pb2.ColumnKind
    values: _sample_pb2.Tensor
    classes: _containers.RepeatedScalarFieldContainer[str]
    probabilities: _sample_pb2.Tensor
    labels: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[_column_pb2.ColumnKind, str]] = ..., values: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., classes: _Optional[_Iterable[str]] = ..., probabilities: _Optional[_Union[_sample_pb2.Tensor, _Mapping]] = ..., labels: _Optional[_Iterable[str]] = ...) -> None: ...

class Prediction(_message.Message):
    __slots__ = ("version", "task", "targets", "findings", "kept")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    version: str
    task: _training_pb2.Task
    targets: _containers.RepeatedCompositeFieldContainer[TargetPrediction]
    findings: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Finding]
    kept: _containers.RepeatedCompositeFieldContainer[_sample_pb2.Series]
    def __init__(self, version: _Optional[str] = ..., task: _Optional[_Union[_training_pb2.Task, str]] = ..., targets: _Optional[_Iterable[_Union[TargetPrediction, _Mapping]]] = ..., findings: _Optional[_Iterable[_Union[_evaluation_pb2.Finding, _Mapping]]] = ..., kept: _Optional[_Iterable[_Union[_sample_pb2.Series, _Mapping]]] = ...) -> None: ...

class BatchPredictRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[PredictRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[PredictRequest, _Mapping]]] = ...) -> None: ...

class PredictResult(_message.Message):
    __slots__ = ("prediction", "code", "message", "field")
    PREDICTION_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    prediction: Prediction
    code: int
    message: str
    field: str
    def __init__(self, prediction: _Optional[_Union[Prediction, _Mapping]] = ..., code: _Optional[int] = ..., message: _Optional[str] = ..., field: _Optional[str] = ...) -> None: ...

class BatchPredictResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[PredictResult]
    def __init__(self, results: _Optional[_Iterable[_Union[PredictResult, _Mapping]]] = ...) -> None: ...

class StreamPredictRequest(_message.Message):
    __slots__ = ("model", "options", "keep", "chunk", "rows")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    model: str
    options: _column_pb2.ReadOptions
    keep: _containers.RepeatedScalarFieldContainer[str]
    chunk: bytes
    rows: _sample_pb2.Rows
    def __init__(self, model: _Optional[str] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., keep: _Optional[_Iterable[str]] = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ...) -> None: ...

class EvaluateRequest(_message.Message):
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
