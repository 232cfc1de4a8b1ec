"""The join, and the merging of segments, against plain Python."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from backpropd.core.log import join as joining
from backpropd.core.log.join import DAY, Join
from backpropd.core.log.model_log import runs_to_merge
from backpropd.core.log.segments import KEY, TEXT, TIME, packed
from backpropd.store.models.segments import Extent, Segment
from backpropd.tables.written import key_texts

KEYS = st.sampled_from("abcdefg")
PREDICTIONS = st.lists(st.tuples(KEYS, st.integers(0, 9)), min_size=1, max_size=6)


@given(st.lists(PREDICTIONS, max_size=6), st.lists(KEYS, unique=True), st.integers(0, 5), st.integers(1, 12))
def test_each_outcome_gets_the_first_unexpired_prediction_of_its_key(
    monkeypatch, batches, known, oldest, probed
):
    monkeypatch.setattr(joining, "_FEWEST_PROBED", probed)
    contents = {}
    for place, batch in enumerate(batches):
        keys, days = zip(*batch, strict=True)
        new = packed(pa.table({KEY: pa.array(keys, TEXT), TIME: DAY * np.array(days, float)}), 1)
        contents[Segment(str(place), new.extent)] = new.content
    join = Join([*contents], contents.get, pa.table({KEY: pa.array(known, TEXT)}), oldest * DAY)

    rows = [
        (day, place, row, key) for place, batch in enumerate(batches) for row, (key, day) in enumerate(batch)
    ]
    kept = sorted(row for row in rows if row[0] >= oldest)
    expected = {key: (str(place), row) for _, place, row, key in reversed(kept) if key in known}
    found = {
        known[outcome]: (matches.segment.blob, row)
        for matches in join.matches()
        for row, outcome in zip(matches.rows, matches.outcomes, strict=True)
    }
    assert found == expected
    assert join.logged[1].total() == len(kept)
    assert join.known[1].total() == sum(key in known for *_, key in kept)


def test_a_month_of_small_saves_leaves_few_segments_and_rewrites_little():
    sizes = []
    written = 0
    for _ in range(3000):
        sizes += [4000] * 12
        segments = [Segment(str(place), Extent(1, 1, size, place, place)) for place, size in enumerate(sizes)]
        for run in runs_to_merge(segments):
            first = int(run[0].blob)
            sizes[first : first + len(run)] = [sum(segment.extent.size for segment in run)]
            written += sizes[first]
    assert sum(sizes) == 3000 * 12 * 4000
    assert len(sizes) < 25 and written < 10 * sum(sizes)


def test_keys_are_the_same_in_the_forms_that_programs_write():
    same = [
        ["17", " 17", "17.0"],
        ["2024-01-31", "2024-01-31T00:00:00", "2024-01-31 01:00:00+01:00"],
        ["017"],
        ["NA"],
    ]
    assert [{*key_texts([texts])} for texts in same] == [{texts[0]} for texts in same]
    assert key_texts([["a", "a"], ["1", ""]]) == ["a\x1f1", ""]
