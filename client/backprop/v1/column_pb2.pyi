from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ColumnKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    COLUMN_KIND_UNSPECIFIED: _ClassVar[ColumnKind]
    COLUMN_KIND_NUMBER: _ClassVar[ColumnKind]
    COLUMN_KIND_CATEGORY: _ClassVar[ColumnKind]
    COLUMN_KIND_BOOLEAN: _ClassVar[ColumnKind]
    COLUMN_KIND_DATE: _ClassVar[ColumnKind]
    COLUMN_KIND_TIME: _ClassVar[ColumnKind]
    COLUMN_KIND_ID: _ClassVar[ColumnKind]
    COLUMN_KIND_TEXT: _ClassVar[ColumnKind]
    COLUMN_KIND_DROPPED: _ClassVar[ColumnKind]
COLUMN_KIND_UNSPECIFIED: ColumnKind
COLUMN_KIND_NUMBER: ColumnKind
COLUMN_KIND_CATEGORY: ColumnKind
COLUMN_KIND_BOOLEAN: ColumnKind
COLUMN_KIND_DATE: ColumnKind
COLUMN_KIND_TIME: ColumnKind
COLUMN_KIND_ID: ColumnKind
COLUMN_KIND_TEXT: ColumnKind
COLUMN_KIND_DROPPED: ColumnKind

class ReadOptions(_message.Message):
    __slots__ = ("kinds", "targets", "header", "separator", "encoding", "decimal", "day_first", "missing", "skip_rows", "sheet", "missing_in")
    class KindsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: ColumnKind
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[ColumnKind, str]] = ...) -> None: ...
    class MissingInEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Words
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Words, _Mapping]] = ...) -> None: ...
    KINDS_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    SEPARATOR_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    DAY_FIRST_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    SKIP_ROWS_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    MISSING_IN_FIELD_NUMBER: _ClassVar[int]
    kinds: _containers.ScalarMap[str, ColumnKind]
    targets: _containers.RepeatedScalarFieldContainer[str]
    header: bool
    separator: str
    encoding: str
    decimal: str
    day_first: bool
    missing: _containers.RepeatedScalarFieldContainer[str]
    skip_rows: _containers.RepeatedScalarFieldContainer[int]
    sheet: str
    missing_in: _containers.MessageMap[str, Words]
    def __init__(self, kinds: _Optional[_Mapping[str, ColumnKind]] = ..., targets: _Optional[_Iterable[str]] = ..., header: bool = ..., separator: _Optional[str] = ..., encoding: _Optional[str] = ..., decimal: _Optional[str] = ..., day_first: bool = ..., missing: _Optional[_Iterable[str]] = ..., skip_rows: _Optional[_Iterable[int]] = ..., sheet: _Optional[str] = ..., missing_in: _Optional[_Mapping[str, Words]] = ...) -> None: ...

class Words(_message.Message):
    __slots__ = ("words",)
    WORDS_FIELD_NUMBER: _ClassVar[int]
    words: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, words: _Optional[_Iterable[str]] = ...) -> None: ...

class Field(_message.Message):
    __slots__ = ("name", "kind", "position", "levels", "spellings", "decimal_comma", "day_first", "unit", "missing", "remainders", "spelled", "folded", "scaled", "numbered", "farthest", "assumed_point", "order", "utc_offsets")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    SPELLINGS_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_COMMA_FIELD_NUMBER: _ClassVar[int]
    DAY_FIRST_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    REMAINDERS_FIELD_NUMBER: _ClassVar[int]
    SPELLED_FIELD_NUMBER: _ClassVar[int]
    FOLDED_FIELD_NUMBER: _ClassVar[int]
    SCALED_FIELD_NUMBER: _ClassVar[int]
    NUMBERED_FIELD_NUMBER: _ClassVar[int]
    FARTHEST_FIELD_NUMBER: _ClassVar[int]
    ASSUMED_POINT_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    UTC_OFFSETS_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: ColumnKind
    position: int
    levels: _containers.RepeatedScalarFieldContainer[str]
    spellings: _containers.RepeatedScalarFieldContainer[str]
    decimal_comma: bool
    day_first: bool
    unit: str
    missing: _containers.RepeatedScalarFieldContainer[str]
    remainders: _containers.RepeatedScalarFieldContainer[str]
    spelled: bool
    folded: bool
    scaled: bool
    numbered: bool
    farthest: float
    assumed_point: bool
    order: int
    utc_offsets: _containers.RepeatedCompositeFieldContainer[OffsetSpan]
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[ColumnKind, str]] = ..., position: _Optional[int] = ..., levels: _Optional[_Iterable[str]] = ..., spellings: _Optional[_Iterable[str]] = ..., decimal_comma: bool = ..., day_first: bool = ..., unit: _Optional[str] = ..., missing: _Optional[_Iterable[str]] = ..., remainders: _Optional[_Iterable[str]] = ..., spelled: bool = ..., folded: bool = ..., scaled: bool = ..., numbered: bool = ..., farthest: _Optional[float] = ..., assumed_point: bool = ..., order: _Optional[int] = ..., utc_offsets: _Optional[_Iterable[_Union[OffsetSpan, _Mapping]]] = ...) -> None: ...

class OffsetSpan(_message.Message):
    __slots__ = ("offset", "start", "end")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    offset: int
    start: int
    end: int
    def __init__(self, offset: _Optional[int] = ..., start: _Optional[int] = ..., end: _Optional[int] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("name", "kind", "missing", "distinct", "minimum", "maximum", "mean", "whole", "levels", "counts", "remainders", "texts_kept")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    DISTINCT_FIELD_NUMBER: _ClassVar[int]
    MINIMUM_FIELD_NUMBER: _ClassVar[int]
    MAXIMUM_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    REMAINDERS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_KEPT_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: ColumnKind
    missing: int
    distinct: int
    minimum: float
    maximum: float
    mean: float
    whole: bool
    levels: _containers.RepeatedScalarFieldContainer[str]
    counts: _containers.RepeatedScalarFieldContainer[int]
    remainders: _containers.RepeatedScalarFieldContainer[str]
    texts_kept: bool
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[ColumnKind, str]] = ..., missing: _Optional[int] = ..., distinct: _Optional[int] = ..., minimum: _Optional[float] = ..., maximum: _Optional[float] = ..., mean: _Optional[float] = ..., whole: bool = ..., levels: _Optional[_Iterable[str]] = ..., counts: _Optional[_Iterable[int]] = ..., remainders: _Optional[_Iterable[str]] = ..., texts_kept: bool = ...) -> None: ...
