"""Reading small tables from text, in tests."""

import tempfile
from pathlib import Path

import numpy as np

from backprop import v1 as pb
from backpropd.config.limits import Limits
from backpropd.tables import Conformer, read_file

LIMITS = Limits()


def save(content, folder):
    path = Path(folder, "upload")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    Path(folder, "scratch").mkdir()
    return path, Path(folder, "scratch")


def options_of(kinds=(), missing_in=(), **options):
    options["missing_in"] = {name: pb.Words(words=words) for name, words in dict(missing_in).items()}
    kinds = {name: pb.ColumnKind.Value(f"COLUMN_KIND_{kind.upper()}") for name, kind in dict(kinds).items()}
    return pb.ReadOptions(kinds=kinds, **options)


def read(content, limits=LIMITS, like=(), **options):
    with tempfile.TemporaryDirectory() as folder:
        path, scratch = save(content, folder)
        return read_file(path, options_of(**options), limits, scratch, like)


def conform(conformer, content, labelled=False, keep=(), **options):
    with tempfile.TemporaryDirectory() as folder:
        path, scratch = save(content, folder)
        return list(
            conformer.file(path, options_of(**options), LIMITS, scratch, labelled=labelled, keep=keep)
        )


def conformer_of(reading, target):
    frame = reading.frame
    others = [field for field in frame.fields if field.name != target]
    return Conformer(
        pb.Signature(
            inputs=[field for field in others if field.name in frame.slots],
            targets=[field for field in frame.fields if field.name == target],
            unused=[field for field in others if field.name not in frame.slots],
        )
    )


def cells_of(frame):
    """Each column's values: numbers, the texts of categories, and None where missing."""
    columns = {}
    for field in frame.fields:
        if field.name in frame.slots:
            values = frame.values(field.name).tolist()
            if frame.slots[field.name][0]:
                columns[field.name] = [None if np.isnan(value) else value for value in values]
            else:
                columns[field.name] = [[*field.levels, "unseen", None][code] for code in values]
    return columns


def remainders_of(frame, name):
    field = next(field for field in frame.fields if field.name == name)
    codes = frame.codes[:, frame.code_slots[name]].tolist() if field.remainders else [-1] * frame.row_count
    return [[*field.remainders, "unseen", None][code] for code in codes]


def following(remedies):
    """The options that take the first advice about each column, and the first about the whole table."""
    options = {"kinds": {}, "missing_in": {}}
    advised = set()
    for remedy in remedies:
        subject = remedy.column or remedy.option
        if subject in advised:
            continue
        advised.add(subject)
        name = remedy.option
        values = list(remedy.values)
        if name == "drop":
            options["kinds"] |= dict.fromkeys(values or [remedy.column], "dropped")
        elif name == "kinds":
            options["kinds"][remedy.column] = values[0]
        elif remedy.column:
            options["missing_in"][remedy.column] = values
        elif name == "skip_rows":
            options[name] = list(map(int, values))
        else:
            options[name] = {"missing": values, "day_first": values == ["true"]}.get(name, values[0])
    return options


def kinds_of(reading):
    return {column.name: pb.ColumnKind.Name(column.kind)[12:].lower() for column in reading.columns}


def codes_of(result):
    return [finding.code for finding in result.findings]


def table_of(**columns):
    """Semicolons, so that cells may hold commas."""
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(";".join(map(str, row)) + "\n" for row in rows)


def column_of(cells, name="x", **options):
    """A reading of these cells, beside two columns that prove nothing about styles."""
    count = len(cells)
    return read(
        table_of(**{name: cells}, a=[7, 3, 5] * (count // 3) + [4] * (count % 3), y=("ab" * count)[:count]),
        **options,
    )


def assert_same(reading, expected):
    """The same bits in the same order, which is what makes training repeat."""
    assert [(f.name, f.kind, f.levels) for f in reading.frame.fields] == [
        (f.name, f.kind, f.levels) for f in expected.frame.fields
    ]
    np.testing.assert_array_equal(reading.frame.numbers, expected.frame.numbers, strict=True)
    np.testing.assert_array_equal(reading.frame.codes, expected.frame.codes, strict=True)
    assert reading.columns == expected.columns
