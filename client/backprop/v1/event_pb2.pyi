from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTION_UNSPECIFIED: _ClassVar[Action]
    ACTION_UPLOAD: _ClassVar[Action]
    ACTION_TRAIN: _ClassVar[Action]
    ACTION_PUBLISH: _ClassVar[Action]
    ACTION_PROMOTE: _ClassVar[Action]
    ACTION_ROLLBACK: _ClassVar[Action]
    ACTION_UNALIAS: _ClassVar[Action]
    ACTION_IMPORT: _ClassVar[Action]
    ACTION_EXPORT: _ClassVar[Action]
    ACTION_CANCEL: _ClassVar[Action]
    ACTION_RESUME: _ClassVar[Action]
    ACTION_DELETE: _ClassVar[Action]
    ACTION_CREATE_PROJECT: _ClassVar[Action]
    ACTION_UPDATE_PROJECT: _ClassVar[Action]
    ACTION_DELETE_PROJECT: _ClassVar[Action]
    ACTION_DOWNLOAD: _ClassVar[Action]
    ACTION_ENABLE_LOG: _ClassVar[Action]
    ACTION_DISABLE_LOG: _ClassVar[Action]
    ACTION_ADD_OUTCOMES: _ClassVar[Action]
    ACTION_FORGET: _ClassVar[Action]
ACTION_UNSPECIFIED: Action
ACTION_UPLOAD: Action
ACTION_TRAIN: Action
ACTION_PUBLISH: Action
ACTION_PROMOTE: Action
ACTION_ROLLBACK: Action
ACTION_UNALIAS: Action
ACTION_IMPORT: Action
ACTION_EXPORT: Action
ACTION_CANCEL: Action
ACTION_RESUME: Action
ACTION_DELETE: Action
ACTION_CREATE_PROJECT: Action
ACTION_UPDATE_PROJECT: Action
ACTION_DELETE_PROJECT: Action
ACTION_DOWNLOAD: Action
ACTION_ENABLE_LOG: Action
ACTION_DISABLE_LOG: Action
ACTION_ADD_OUTCOMES: Action
ACTION_FORGET: Action

class Event(_message.Message):
    __slots__ = ("time", "actor", "action", "resource", "model", "detail")
    TIME_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    time: _timestamp_pb2.Timestamp
    actor: str
    action: Action
    resource: str
    model: str
    detail: str
    def __init__(self, time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., actor: _Optional[str] = ..., action: _Optional[_Union[Action, str]] = ..., resource: _Optional[str] = ..., model: _Optional[str] = ..., detail: _Optional[str] = ...) -> None: ...

class ListEventsRequest(_message.Message):
    __slots__ = ("page_size", "page_token", "model")
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    model: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., model: _Optional[str] = ...) -> None: ...

class ListEventsResponse(_message.Message):
    __slots__ = ("events", "next_page_token")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    next_page_token: str
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...
