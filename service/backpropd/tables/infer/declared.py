"""A table's fields as the user's options leave them, before its cells are read."""

from collections.abc import Sequence
from typing import NamedTuple

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backprop.text import quoted
from backpropd.tables.column_names import (
    deduplicated,
    find_column,
    header_names,
    shared_names,
    with_trained_names,
)
from backpropd.tables.formats.raw_table import RawTable
from backpropd.tables.frame import is_nameless
from backpropd.tables.parse.spelling import TOTAL, clean, loose


class DeclaredColumn(NamedTuple):
    field: pb.Field  # with a name that no other has, and any kind that was asked for
    title: str  # as the header has it. R and pandas leave the one above their row numbers empty.
    is_target: bool
    is_trained: bool  # whether its kind and style are those of another table


def declared_columns(
    table: RawTable, options: pb.ReadOptions, like: Sequence[pb.Field]
) -> list[DeclaredColumn]:
    table.names = [clean(name) for name in table.names]
    header = with_trained_names(header_names(table.names), (field.name for field in like))
    names = deduplicated(header)
    fields = [pb.Field(name=name, position=position) for position, name in enumerate(names)]
    if not fields:
        return []
    trained = _trained_fields(fields, like)
    for wanted, kind in sorted(options.kinds.items()):
        if kind not in pb.ColumnKind.values():
            raise InvalidArgument(
                f"column {quoted(wanted)} is given the unknown kind {kind}", "options.kinds"
            )
        field = fields[find_column(names, wanted, "options.kinds")]
        field.kind = kind
        if field.position in trained and trained[field.position].kind != kind:
            del trained[field.position]
    for position, other in trained.items():
        _copy_style(other, fields[position])
    for position in table.declared_categories:
        fields[position].kind = fields[position].kind or pb.COLUMN_KIND_CATEGORY
    for field, words in zip(fields, missing_words(names, options), strict=True):
        field.missing.extend(word for word in words if word not in field.missing)

    table.findings += _resolve_shared_names(header, fields, options, like)
    names = [field.name for field in fields]
    targets = {find_column(names, wanted, "target") for wanted in options.targets}
    titles = ["" if table.has_header and not table.names[0] else names[0], *names[1:]]
    return [
        DeclaredColumn(f, titles[f.position], f.position in targets, f.position in trained) for f in fields
    ]


def with_total_categories(options: pb.ReadOptions, trained: Sequence[pb.Field]) -> pb.ReadOptions:
    """The options to open a file with: "Total" marks no row of totals if training had that category."""
    fields = [f for f in trained if any(TOTAL.fullmatch(level.lower()) for level in f.levels[:1000])]
    merged = pb.ReadOptions(kinds={field.name: field.kind for field in fields})
    merged.MergeFrom(options)
    return merged


def missing_words(names: Sequence[str], options: pb.ReadOptions) -> list[Sequence[str]]:
    """For each column, the texts that the options declare missing in it."""
    words: list[Sequence[str]] = [list(options.missing)] * len(names)
    for wanted, own in sorted(options.missing_in.items()):
        index = find_column(names, wanted, "options.missing")
        words[index] = [*words[index], *own.words]
    return words


def _trained_fields(fields: Sequence[pb.Field], like: Sequence[pb.Field]) -> dict[int, pb.Field]:
    """By position, the other table's field that each column stands for."""
    if like and (is_nameless(fields) or is_nameless(like)):
        same_width = max(field.position for field in like) + 1 == len(fields)
        return {field.position: field for field in like} if same_width else {}
    by_name = {loose(field.name): field for field in like} | {field.name: field for field in like}
    found = ((field, by_name.get(field.name) or by_name.get(loose(field.name))) for field in fields)
    return {field.position: other for field, other in found if other is not None}


def _copy_style(other: pb.Field, field: pb.Field) -> None:
    """Copies the kind and style, but not what this table's own cells will fill in."""
    name = field.name
    position = field.position
    field.CopyFrom(other)
    field.name = name
    field.position = position
    for own in ("levels", "spellings", "spelled", "folded", "assumed_point"):
        field.ClearField(own)


def _resolve_shared_names(
    header: Sequence[str], fields: Sequence[pb.Field], options: pb.ReadOptions, like: Sequence[pb.Field]
) -> list[pb.Finding]:
    """If all but one column of a name are dropped, that one keeps it. An unclear target is refused."""
    needed = {*map(loose, options.targets), *(loose(field.name) for field in like)}
    renamed = []
    for name, places in shared_names(header).items():
        left = [fields[place] for place in places if fields[place].kind != pb.COLUMN_KIND_DROPPED]
        if len(left) == 1 and name not in options.kinds:
            fields[places[0]].name = left[0].name
            left[0].name = name
        elif len(left) > 1 and loose(name) in needed:
            later = [str(field.position) for field in left[1:]]
            raise InvalidArgument(
                f"the columns at positions {left[0].position} and {later[0]} are both named {quoted(name)}, "
                "so it is unclear which is meant; rename one",
                "data",
                [pb.Remedy(option="drop", values=later, condition="to keep only the first")],
            )
        else:
            renamed += [field.name for field in left if field.name != name]
    message = f"numbered the columns whose name an earlier one has: {quoted(*renamed)}"
    return [pb.Finding(code="duplicate_names", message=message, columns=renamed)] if renamed else []
