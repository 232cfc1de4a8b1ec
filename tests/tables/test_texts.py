"""Free text and repeated ids are kept, and a model's new rows bring their words by every route."""

import hashlib
import itertools
import uuid

import numpy as np
import pytest

from backprop import v1 as pb
from backprop.wire import Cells, Texts
from backpropd.config.settings import Location
from backpropd.store.admin.data_folder import locked_store
from backpropd.tables import Conformer, FindingTotals, read_cells
from backpropd.tables.frame import UNSEEN
from tests.store.records import own
from tests.tables.helpers import LIMITS, column_of, conform, kinds_of, read, table_of

SYLLABLES = [first + second for first in "bdklmnrs" for second in "aeiou"]
NAMES = [(first + second + "n").title() for first in SYLLABLES[:8] for second in SYLLABLES[::8]]


def texts_of(frame, name):
    codes, levels = frame.texts[name]
    return [levels[code] if code >= 0 else None for code in codes]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (NAMES, "text"),
        ([f"{name.lower()}@example.com" for name in NAMES], "text"),
        ([f"这个产品很好{chr(0x4E00 + number)}" for number in range(40)], "text"),
        ([f"Order {number}" for number in range(40)], "id"),
        ([str(uuid.UUID(bytes=hashlib.sha256(name.encode()).digest()[:16])) for name in NAMES], "id"),
    ],
)
def test_cells_that_all_differ_are_text_if_they_carry_words(cells, kind):
    reading = column_of(cells)
    assert kinds_of(reading)["x"] == kind
    assert reading.columns[0].texts_kept == (kind == "text") == ("x" in reading.frame.texts)


def test_a_counter_beside_text_is_an_id():
    reading = read(table_of(id=range(40), name=NAMES, y="ab" * 20))
    assert kinds_of(reading) == {"id": "id", "name": "text", "y": "category"}


@pytest.mark.parametrize("rows", [40, 45_000])
def test_a_dataset_keeps_its_text_and_its_repeated_ids(rows):
    notes = [f"café number {row} was good" for row in range(rows - 3)]
    again = [row % (rows - 5) for row in range(rows)]  # nothing repeats until the end
    columns = {
        "note": [*notes, " padded\xa0", "N/A", ""],
        "customer_id": [f"customer-{number}" for number in again],
        "order_id": [f"order-{row:04}" for row in range(rows)],
        "shop_id": again,
        "y": ["padding " * 20, "b"] * (rows // 2),
    }
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for reading in (
        read(table_of(**columns)),
        read_cells([Cells(records=records)], pb.ReadOptions(), LIMITS),
    ):
        frame = reading.frame
        assert set(frame.texts) == {"note", "customer_id", "shop_id"}
        assert texts_of(frame, "note") == [*notes, "padded", None, None]
        assert reading.columns[0].missing == 2
        for name in ("customer_id", "shop_id"):
            assert texts_of(frame, name) == list(map(str, columns[name]))
            assert len(np.unique(frame.texts[name].codes)) == rows - 5


def test_every_route_gives_a_model_the_words():
    job = pb.Field(name="job", kind=pb.COLUMN_KIND_CATEGORY, position=1, levels=["Cook"], spelled=True)
    conformer = Conformer(pb.Signature(inputs=[pb.Field(name="note", kind=pb.COLUMN_KIND_TEXT), job]))
    columns = {"note": [" very good", "n/a", "12"], "job": ["COOK", "Head cook", ""]}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    batches = [
        conformer.cells(Cells(records=records)),
        conformer.cells(Cells(records=records * 30)),
        conformer.cells(
            Cells(columns=[(name, Texts(np.arange(3), cells)) for name, cells in columns.items()])
        ),
        conformer.frame(read(table_of(**columns), kinds={"note": "text"}).frame, labelled=False),
        *conform(conformer, table_of(**columns)),
    ]
    for batch in batches:
        assert texts_of(batch.inputs, "note")[:3] == ["very good", None, "12"]
        assert texts_of(batch.inputs, "job")[:3] == ["Cook", "Head cook", None]
        assert batch.inputs.values("job")[1] == UNSEEN and not batch.findings


def test_findings_count_the_rows_of_all_batches():
    conformer = Conformer(pb.Signature(inputs=[pb.Field(name="g", kind=pb.COLUMN_KIND_CATEGORY, levels="a")]))
    totals = FindingTotals()
    for batch in conform(conformer, "g\n" + "a\n" * 5 + "b\na\n" * 15_000 + "a\n" * 20_000 + "c\n"):
        latest = totals.add(batch)
    assert latest == totals.findings
    assert "15,001 rows, such as 'b' in row 6" in latest[0].message


def test_texts_come_back_from_the_store(tmp_path):
    notes = [f"née {name} of Leeds" for name in NAMES[1:]]
    frame = read(
        table_of(note=[*notes, ""], user_id=[f"u{row % 35}" for row in range(40)], y="ab" * 20)
    ).frame
    with locked_store(Location(tmp_path, "", "")) as store:
        own(store).datasets.add(pb.Dataset(name="ds-texts"), frame)
        loaded = own(store).datasets.load("ds-texts")
    assert texts_of(loaded, "note") == [*notes, None]
    assert texts_of(loaded.take(np.array([1, 36])), "user_id") == ["u1", "u1"]


def test_a_column_of_emoji_is_text():
    reviews = ["".join(emoji) for emoji in itertools.permutations("😀🍔👍⭐💔", 4)]
    assert kinds_of(column_of(reviews))["x"] == "text"
