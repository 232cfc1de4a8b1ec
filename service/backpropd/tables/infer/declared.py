"""A table's fields as the user's options leave them, before its cells are read."""

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.tables.column_names import find_column
from backpropd.tables.formats.raw_table import Table
from backpropd.tables.parse.spelling import clean, quoted


def asked_fields(table: Table, options: pb.ReadOptions) -> tuple[list[pb.Field], set[int]]:
    """The fields, with distinct names and the kinds that were asked for, and the targets' positions."""
    table.names = [clean(name) for name in table.names]
    names = [name or str(position) for position, name in enumerate(table.names)]
    fields = [
        pb.Field(name=name, position=position, missing=options.missing) for position, name in enumerate(names)
    ]
    if not fields:
        return [], set()
    for wanted, kind in sorted(options.kinds.items()):
        if kind not in pb.ColumnKind.values():
            raise InvalidArgument(
                f"column {quoted(wanted)} is given the unknown kind {kind}", "options.kinds"
            )
        fields[find_column(names, wanted, "options.kinds")].kind = kind

    taken: dict[str, int] = {}
    for field in sorted(
        fields, key=lambda field: (field.kind == pb.COLUMN_KIND_DROPPED, not table.names[field.position])
    ):
        while field.name in taken and (
            field.kind == pb.COLUMN_KIND_DROPPED or not table.names[field.position]
        ):
            field.name += f" ({field.position})"
        if field.name in taken:
            raise InvalidArgument(
                f"the columns at positions {taken[field.name]} and {field.position} have the duplicate name "
                f"{quoted(field.name)}; rename one, or leave one out with --drop {field.position}",
                "data",
            )
        taken[field.name] = field.position
    names = [field.name for field in fields]
    return fields, {find_column(names, wanted, "target") for wanted in options.targets}
