"""The rows of a JSON body, in our own form or in that of pandas, MLflow, KServe or TensorFlow Serving."""

from typing import Any

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.wire import Cells
from backpropd.api.values import by_position, from_json
from backpropd.tables.parse.pieces import piece_of

_WRAPPERS = ("records", "instances", "dataframe_records", "dataframe_split", "inputs")
_CONTAINERS = (list, dict)
_OPTION_HOLDERS = ("params", "parameters")  # where clients of MLflow and KServe put options
_TENSORFLOW_SIGNATURE = "signature_name"  # its clients send this, and a model here has only one


def unwrapped(content: Any, signature: pb.Signature) -> tuple[Any, dict[str, Any]]:
    """The rows, and the options beside them. A column with a wrapper's name is not taken for one."""
    if isinstance(content, dict):
        for key in _WRAPPERS:
            rows = content.get(key)
            if not isinstance(rows, _CONTAINERS):
                continue
            if key == "records" or all(field.name != key for field in signature.inputs):
                return rows, _options_beside(key, content) if len(content) > 1 else {}
    return content, {}


def _options_beside(wrapper: str, content: dict[str, Any]) -> dict[str, Any]:
    options = {}
    for name, value in content.items():
        if name in _OPTION_HOLDERS and isinstance(value, dict | None):
            options.update(value or {})
        elif name not in (wrapper, _TENSORFLOW_SIGNATURE):
            options[name] = value
    return options


def cells_from(rows: Any, signature: pb.Signature) -> Cells:
    if isinstance(rows, dict):
        return _from_object(rows, signature)
    kinds = set(map(type, rows)) if isinstance(rows, list) else None
    if kinds is not None and kinds <= {dict}:
        return Cells(records=rows)
    if kinds != {list}:
        raise InvalidArgument(
            'send {"records": [...]}, where all are objects from column name to value, or all are arrays',
            "records",
        )
    _check_lengths(rows, len(rows[0]))
    if (matrix := from_json(rows)).ndim != 2:
        raise InvalidArgument("a row must hold single values, not arrays", "records")
    return by_position(matrix)


def _from_object(content: dict[str, Any], signature: pb.Signature) -> Cells:
    if not isinstance(next(iter(content.values()), None), _CONTAINERS):
        return Cells(records=[content])
    names = content.get("columns")
    rows = content.get("data")
    if isinstance(rows, list) and content.keys() <= {"columns", "index", "data"}:  # pandas' "split"
        if names is None:
            return cells_from(rows, signature)
        if not isinstance(names, list) or not all(isinstance(row, list) for row in rows):
            raise InvalidArgument(
                '"columns" must be an array of names, and "data" an array of rows', "records"
            )
        _check_lengths(rows, len(names))
        return _named(list(zip(map(str, names), zip(*rows, strict=True), strict=False)))
    kinds = set(map(type, content.values()))
    if kinds == {dict}:  # pandas' default: for each column, from a row's label to its cell
        labels = next(iter(content.values())).keys()
        if any(column.keys() != labels for column in content.values()):
            raise InvalidArgument("the columns do not all have the same rows", "records")
        return _named([(name, [column[label] for label in labels]) for name, column in content.items()])
    if kinds == {list} and any(field.name in content for field in signature.inputs):
        if len(set(map(len, content.values()))) > 1:
            raise InvalidArgument("the columns do not all have the same number of rows", "records")
        return _named(list(content.items()))
    return Cells(records=[content])


def _named(columns: list[tuple[str, Any]]) -> Cells:
    return Cells(columns=[(name, piece_of(cells)) for name, cells in columns if cells])


def _check_lengths(rows: list[list[Any]], length: int) -> None:
    for number, row in enumerate(rows, 1):
        if len(row) != length:
            raise InvalidArgument(f"row {number} has {len(row)} values, not {length}", "records")
