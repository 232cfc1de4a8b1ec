import io
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backprop import InvalidArgument
from backprop.data.sources import MemoryTable, source_of
from backprop.wire import Texts, decode_rows


def arriving(data):
    """Each column as the server decodes it, with None for a gap."""
    table = {}
    for content, _ in (data if isinstance(data, MemoryTable) else MemoryTable(data)).parts():
        cells = decode_rows(content["rows"])
        named = [] if cells.matrix is None else [(str(n), column) for n, column in enumerate(cells.matrix.T)]
        for name, column in [*named, *cells.columns]:
            if isinstance(column, Texts):
                values = [column.levels[code] if code >= 0 else None for code in column.codes]
            else:
                values = [None if value != value else value for value in column.tolist()]
            table.setdefault(name, []).extend(values)
        for record in cells.records:
            for name, value in record.items():
                table.setdefault(name, []).append(value)
    return table


NOON = datetime(2024, 2, 1, 12)
COLUMNS = {"n": [3, None, 5], "x": [0.5, 1.5, None], "word": [None, "a", "b"], "when": [NOON, None, NOON]}


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns).astype(object),
        lambda columns: pd.DataFrame(columns).astype({"word": "category", "n": "category"}),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"word": pl.Categorical}),
        pa.table,
        pa.record_batch,
        lambda columns: pa.table({**columns, "word": pa.array(columns["word"]).dictionary_encode()}),
    ],
)
def test_every_library_sends_the_same_cells(make):
    assert arriving(make(COLUMNS)) == COLUMNS


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1, "two", np.nan], ["1", "two", None]),
        ([True, None, False], ["True", None, "False"]),
        ([Decimal("1.5"), pd.NA, 2], [1.5, None, 2]),
        ([2**60 + 1, 2**60, None], [str(2**60 + 1), str(2**60), None]),
        ([date(2024, 2, 1), pd.NaT], [datetime(2024, 2, 1), None]),
        ([NOON.replace(tzinfo=timezone(timedelta(hours=2)))], [(NOON.replace(hour=10), 7200)]),
        (pd.Series([NOON.replace(tzinfo=UTC), None]), [(NOON, 0), (None, 0)]),
        (pd.Series([timedelta(minutes=1), None]), [60, None]),
        (np.ma.array([1.0, 2.0], mask=[False, True]), [1, None]),
        ([None, None], [None, None]),
    ],
)
def test_awkward_columns_keep_their_values(column, expected):
    assert arriving({"c": column}) == {"c": expected}


@given(
    st.lists(st.none() | st.text(max_size=4), min_size=1) | st.lists(st.none() | st.floats(0, 9), min_size=1)
)
def test_any_column_arrives_as_it_left(cells):
    assert arriving({"c": cells}) == {"c": cells}


def test_a_part_with_only_gaps_stays_text():
    cells = ["a", *[None] * 40_000]
    assert arriving({"c": cells}) == {"c": cells}


@pytest.mark.parametrize("as_records", [False, True])
def test_long_texts_are_split_into_small_messages(as_records):
    cells = [f"{n:0>100000}" for n in range(100)]
    data = [{"c": cell} for cell in cells] if as_records else {"c": cells}
    assert max(content["rows"].ByteSize() for content, _ in MemoryTable(data).parts()) <= 4 * 2**20
    assert arriving(data) == {"c": cells}


def test_records_take_numpy_and_pandas_values():
    record = {"a": np.float32(0.5), "b": np.int8(2), "c": pd.NA, "d": pd.Timestamp(NOON), 4: np.str_("x")}
    assert arriving([record]) == {"a": [0.5], "b": [2], "c": [None], "d": [NOON.isoformat()], "4": ["x"]}


def test_infinity_in_a_record_never_passes_for_a_gap():
    with pytest.raises(InvalidArgument, match="column 'a', row 2"):
        arriving([{"a": None}, {"a": float("inf")}])


def test_targets_go_beside_the_data():
    table = MemoryTable(np.array([[1.0], [2.0]]))
    assert table.add_targets([[3, "a"], [4, "b"]]) == ["target0", "target1"]
    assert arriving(table) == {"0": [1, 2], "target0": [3, 4], "target1": ["a", "b"]}
    with pytest.raises(InvalidArgument, match="has 3 rows, but the data has 2"):
        table.add_targets([1, 2, 3])


@pytest.mark.parametrize(
    "data",
    [None, 7, np.zeros((2, 2, 2)), [[1, 2], [3]], {"a": [1], "b": [1, 2]}, {"a": [[1], []]}, [{"a": {1}}]],
)
def test_what_is_no_table_is_refused(data):
    with pytest.raises(InvalidArgument):
        arriving(data)


def test_files_go_unparsed(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(content := bytes(range(256)) * 10_000)
    for file in (path, str(path), io.BytesIO(content)):
        assert b"".join(part["chunk"] for part, _ in source_of(file).parts()) == content
    with pytest.raises(InvalidArgument, match="no such file"):
        source_of(tmp_path / "absent.csv")
