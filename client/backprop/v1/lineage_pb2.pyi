from backprop.v1 import column_pb2 as _column_pb2
from backprop.v1 import training_pb2 as _training_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Lineage(_message.Message):
    __slots__ = ("dataset", "data_hash", "parent", "author", "release", "dataset_display_name", "row_count", "validation_dataset", "validation_data_hash", "start_from", "requested_start_from", "requested_spec", "read_options", "read_like", "imported_from", "importer")
    DATASET_FIELD_NUMBER: _ClassVar[int]
    DATA_HASH_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    DATASET_DISPLAY_NAME_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_DATASET_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_DATA_HASH_FIELD_NUMBER: _ClassVar[int]
    START_FROM_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_START_FROM_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_SPEC_FIELD_NUMBER: _ClassVar[int]
    READ_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    READ_LIKE_FIELD_NUMBER: _ClassVar[int]
    IMPORTED_FROM_FIELD_NUMBER: _ClassVar[int]
    IMPORTER_FIELD_NUMBER: _ClassVar[int]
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
    requested_spec: _training_pb2.TrainingSpec
    read_options: _column_pb2.ReadOptions
    read_like: str
    imported_from: str
    importer: str
    def __init__(self, dataset: _Optional[str] = ..., data_hash: _Optional[str] = ..., parent: _Optional[str] = ..., author: _Optional[str] = ..., release: _Optional[str] = ..., dataset_display_name: _Optional[str] = ..., row_count: _Optional[int] = ..., validation_dataset: _Optional[str] = ..., validation_data_hash: _Optional[str] = ..., start_from: _Optional[str] = ..., requested_start_from: _Optional[str] = ..., requested_spec: _Optional[_Union[_training_pb2.TrainingSpec, _Mapping]] = ..., read_options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., read_like: _Optional[str] = ..., imported_from: _Optional[str] = ..., importer: _Optional[str] = ...) -> None: ...
