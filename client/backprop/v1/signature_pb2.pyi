from backprop.v1 import column_pb2 as _column_pb2
from backprop.v1 import training_pb2 as _training_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Signature(_message.Message):
    __slots__ = ("task", "inputs", "targets", "unused")
    TASK_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    UNUSED_FIELD_NUMBER: _ClassVar[int]
    task: _training_pb2.Task
    inputs: _containers.RepeatedCompositeFieldContainer[_column_pb2.Field]
    targets: _containers.RepeatedCompositeFieldContainer[_column_pb2.Field]
    unused: _containers.RepeatedCompositeFieldContainer[_column_pb2.Field]
    def __init__(self, task: _Optional[_Union[_training_pb2.Task, str]] = ..., inputs: _Optional[_Iterable[_Union[_column_pb2.Field, _Mapping]]] = ..., targets: _Optional[_Iterable[_Union[_column_pb2.Field, _Mapping]]] = ..., unused: _Optional[_Iterable[_Union[_column_pb2.Field, _Mapping]]] = ...) -> None: ...
