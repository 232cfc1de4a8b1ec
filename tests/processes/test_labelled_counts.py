import time

from hypothesis import given, settings
from hypothesis import strategies as st

from backpropd.processes.counters import SharedCounters
from backpropd.processes.labelled_counts import LabelledCounts

SLOTS = 3
HOUR = 3601


def in_process(first, index):
    return LabelledCounts(SharedCounters(2, index, first.descriptor), "calls", SLOTS, 1)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from("abcde"), st.sampled_from([0, HOUR]))))
def test_a_series_counts_every_call_for_as_long_as_any_process_keeps_it(calls):
    first = SharedCounters(2)
    processes = [in_process(first, index) for index in range(2)]
    now = time.perf_counter()
    expected = {}
    for index, name, pause in calls:
        now += pause
        if (counts := processes[index].own(("m", name), now)) is not None:
            counts[0] += 1
            expected["m", name] = expected.get(("m", name), 0) + 1
        totals = processes[0].totals()
        assert counts is None or ("m", name) in totals
        assert len(totals) <= 2 * SLOTS
        expected = {labels: expected[labels] for labels in totals}
        assert totals == {labels: [count] for labels, count in expected.items()}


def test_new_labels_get_no_room_until_old_ones_are_idle():
    counts = in_process(SharedCounters(2), 0)
    now = time.perf_counter()
    assert [counts.own((name,), now) is not None for name in "abcd"] == [True, True, True, False]
    counts.own(("b",), now + HOUR)
    assert counts.own(("d",), now + HOUR) is not None
    assert {("b",), ("d",)} < set(counts.totals())


def test_a_process_continues_from_the_one_that_it_replaces():
    first = SharedCounters(2)
    main = in_process(first, 0)
    for name in "aab":
        in_process(first, 1).own((name,), time.perf_counter())[0] += 1
        main.totals()
    assert main.totals() == {("a",): [2], ("b",): [1]}
