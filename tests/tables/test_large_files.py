"""Files of several blocks, where shortcuts and early decisions must change nothing."""

import datetime
import mmap

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import InvalidArgument
from backpropd.tables.parse.arrow_strings import ArrowStrings
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.field_reader import numeric_reader
from backpropd.tables.spool import Spool
from tests.tables.helpers import cells_of, conform, conformer_of, kinds_of, read, remainders_of, table_of

ROWS = 45_000
FILLER = ["padding " * 20] * ROWS  # so that the file spans three blocks


def test_columns_are_judged_over_the_whole_file():
    start = datetime.datetime(2024, 1, 1)
    moments = [start + datetime.timedelta(seconds=30 * row) for row in range(ROWS)]
    amounts = [row * 1.25 for row in range(ROWS)]
    content = table_of(
        key=[f"K{row}" for row in range(ROWS)],
        when=[f"{moment:%d/%m/%Y %H:%M:%S}" for moment in moments],  # the 13th comes late
        amount=[f"${amount:,.2f}" for amount in amounts],
        zip=["2134"] * (ROWS - 1) + ["02134"],
        late=[""] * (ROWS - 1) + ["word"],
        y=FILLER,
    )
    reading = read(content)
    assert list(kinds_of(reading).values()) == ["id", "date", "number", "category", "category", "category"]
    cells = cells_of(reading.frame)
    assert cells["when"] == [moment.replace(tzinfo=datetime.UTC).timestamp() for moment in moments]
    assert (cells["amount"], cells["zip"][-2:], cells["late"][-2:]) == (
        amounts,
        ["2134", "02134"],
        [None, "word"],
    )

    batches = conform(conformer_of(reading, "y"), content, keep=["key"])
    assert max(batch.inputs.row_count for batch in batches) <= 20_000
    assert [key for batch in batches for key in batch.kept[0].texts] == [f"K{row}" for row in range(ROWS)]
    np.testing.assert_array_equal(
        np.vstack([batch.inputs.numbers for batch in batches]), reading.frame.numbers
    )


def test_odd_cells_are_kept_however_late_they_come():
    early = [f"{row}.5 kg" for row in range(ROWS - 3)]  # so many that the column is settled at once
    content = table_of(
        weight=[*early, "lost", "500 g", "-1"],
        size=[*range(0, 2 * ROWS - 6, 2), "<5", "Lost", "-1"],
        zip=[*(10_000 + row % 3000 for row in range(ROWS - 1)), "10001-1234"],
        y=FILLER,
    )
    reading = read(content, missing=["-1"])
    assert list(kinds_of(reading).values()) == ["number", "number", "category", "category"]
    cells = cells_of(reading.frame)
    assert (cells["weight"][-3:], cells["size"][-3:]) == ([None, 0.5, None], [5, None, None])
    assert remainders_of(reading.frame, "weight")[-4:] == [None, "lost", None, None]
    assert remainders_of(reading.frame, "size")[-4:] == [None, "<", "Lost", None]
    assert "'weight' (1 cell), 'size' (1 cell)" in reading.findings[0].message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_late_fault_is_placed_by_row_and_line(encoding):
    content = "Title\n\n" + table_of(x=[0.5] * (ROWS - 2) + ["inf", 1], y=FILLER).replace("\n", "\n \n", 3)
    with pytest.raises(InvalidArgument, match=rf"row {ROWS - 1} \(line {ROWS + 5}\), column 'x'"):
        read(content.encode(encoding))


def test_arrays_past_the_memory_allowance_go_to_disk(tmp_path):
    spool = Spool(tmp_path, memory_bytes=100)
    arrays = [np.arange(10.0) + step for step in range(3)]
    stored = [spool.put(array) for array in arrays]
    stacked = spool.stack("whole", (3, 10), np.float64, (load()[None] for load in stored))
    assert isinstance(stacked.base, mmap.mmap)
    np.testing.assert_array_equal(stacked, arrays)


NUMERALS = st.text("0123456789", min_size=1, max_size=4) | st.sampled_from(
    [*".,-+e$% s", ",000", ".000", "NA", "nan", "inf"]
)
MOMENTS = st.sampled_from(
    [
        "2024-01-31",
        "2024-02",
        "31/01/2024",
        " ",
        "T",
        "10",
        "9:30",
        "23:59:59",
        ".5",
        "Z",
        "+02:00",
        "-0530",
        "NA",
    ]
)
FIELDS = [
    pb.Field(kind=pb.COLUMN_KIND_NUMBER, decimal_comma=comma, unit=unit)
    for comma in (False, True)
    for unit in ("", "$", "%", "+", "s")
]


@settings(max_examples=400)
@given(
    st.tuples(st.sampled_from(FIELDS), st.lists(NUMERALS, max_size=4))
    | st.tuples(st.just(pb.Field(kind=pb.COLUMN_KIND_DATE, day_first=True)), st.lists(MOMENTS, max_size=4))
)
def test_bulk_shortcuts_agree_with_reading_one_cell(case):
    reader = numeric_reader(case[0])
    text = "".join(case[1])

    def outcome(read):
        try:
            return repr(float(read()))
        except BadCell:
            return "refused"

    bulk = outcome(lambda: reader.vector(ArrowStrings(pa.array([text] * 600)))[0])
    assert bulk == outcome(lambda: reader.cell(text))
