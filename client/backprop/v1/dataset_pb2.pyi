from backprop.v1 import column_pb2 as _column_pb2
from backprop.v1 import evaluation_pb2 as _evaluation_pb2
from backprop.v1 import sample_pb2 as _sample_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DownloadFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DOWNLOAD_FORMAT_UNSPECIFIED: _ClassVar[DownloadFormat]
    DOWNLOAD_FORMAT_PARQUET: _ClassVar[DownloadFormat]
    DOWNLOAD_FORMAT_CSV: _ClassVar[DownloadFormat]
DOWNLOAD_FORMAT_UNSPECIFIED: DownloadFormat
DOWNLOAD_FORMAT_PARQUET: DownloadFormat
DOWNLOAD_FORMAT_CSV: DownloadFormat

class Dataset(_message.Message):
    __slots__ = ("name", "display_name", "row_count", "columns", "column_count", "findings", "size_bytes", "create_time", "data_hash", "read_options", "read_like", "versions", "reused", "log_of")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DISPLAY_NAME_FIELD_NUMBER: _ClassVar[int]
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    COLUMN_COUNT_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    DATA_HASH_FIELD_NUMBER: _ClassVar[int]
    READ_OPTIONS_FIELD_NUMBER: _ClassVar[int]
    READ_LIKE_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    REUSED_FIELD_NUMBER: _ClassVar[int]
    LOG_OF_FIELD_NUMBER: _ClassVar[int]
    name: str
    display_name: str
    row_count: int
    columns: _containers.RepeatedCompositeFieldContainer[_column_pb2.Column]
    column_count: int
    findings: _containers.RepeatedCompositeFieldContainer[_evaluation_pb2.Finding]
    size_bytes: int
    create_time: _timestamp_pb2.Timestamp
    data_hash: str
    read_options: _column_pb2.ReadOptions
    read_like: str
    versions: _containers.RepeatedScalarFieldContainer[str]
    reused: bool
    log_of: str
    def __init__(self, name: _Optional[str] = ..., display_name: _Optional[str] = ..., row_count: _Optional[int] = ..., columns: _Optional[_Iterable[_Union[_column_pb2.Column, _Mapping]]] = ..., column_count: _Optional[int] = ..., findings: _Optional[_Iterable[_Union[_evaluation_pb2.Finding, _Mapping]]] = ..., size_bytes: _Optional[int] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., data_hash: _Optional[str] = ..., read_options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., read_like: _Optional[str] = ..., versions: _Optional[_Iterable[str]] = ..., reused: bool = ..., log_of: _Optional[str] = ...) -> None: ...

class UploadDatasetRequest(_message.Message):
    __slots__ = ("display_name", "options", "request_id", "chunk", "rows", "read_like", "separate")
    DISPLAY_NAME_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    READ_LIKE_FIELD_NUMBER: _ClassVar[int]
    SEPARATE_FIELD_NUMBER: _ClassVar[int]
    display_name: str
    options: _column_pb2.ReadOptions
    request_id: str
    chunk: bytes
    rows: _sample_pb2.Rows
    read_like: str
    separate: bool
    def __init__(self, display_name: _Optional[str] = ..., options: _Optional[_Union[_column_pb2.ReadOptions, _Mapping]] = ..., request_id: _Optional[str] = ..., chunk: _Optional[bytes] = ..., rows: _Optional[_Union[_sample_pb2.Rows, _Mapping]] = ..., read_like: _Optional[str] = ..., separate: bool = ...) -> None: ...

class GetDatasetRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class ListDatasetsRequest(_message.Message):
    __slots__ = ("page_size", "page_token")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListDatasetsResponse(_message.Message):
    __slots__ = ("datasets", "next_page_token")
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    datasets: _containers.RepeatedCompositeFieldContainer[Dataset]
    next_page_token: str
    def __init__(self, datasets: _Optional[_Iterable[_Union[Dataset, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DownloadDatasetRequest(_message.Message):
    __slots__ = ("name", "format")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    name: str
    format: DownloadFormat
    def __init__(self, name: _Optional[str] = ..., format: _Optional[_Union[DownloadFormat, str]] = ...) -> None: ...

class DownloadDatasetResponse(_message.Message):
    __slots__ = ("chunk",)
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    def __init__(self, chunk: _Optional[bytes] = ...) -> None: ...

class DeleteDatasetRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...
