from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PruneRequest(_message.Message):
    __slots__ = ("older_than", "dry_run", "only")
    OLDER_THAN_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    ONLY_FIELD_NUMBER: _ClassVar[int]
    older_than: float
    dry_run: bool
    only: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, older_than: _Optional[float] = ..., dry_run: bool = ..., only: _Optional[_Iterable[str]] = ...) -> None: ...

class Pruned(_message.Message):
    __slots__ = ("name", "size_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    size_bytes: int
    def __init__(self, name: _Optional[str] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class PruneResponse(_message.Message):
    __slots__ = ("jobs", "versions", "datasets", "size_bytes")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    DATASETS_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Pruned]
    versions: _containers.RepeatedCompositeFieldContainer[Pruned]
    datasets: _containers.RepeatedCompositeFieldContainer[Pruned]
    size_bytes: int
    def __init__(self, jobs: _Optional[_Iterable[_Union[Pruned, _Mapping]]] = ..., versions: _Optional[_Iterable[_Union[Pruned, _Mapping]]] = ..., datasets: _Optional[_Iterable[_Union[Pruned, _Mapping]]] = ..., size_bytes: _Optional[int] = ...) -> None: ...
