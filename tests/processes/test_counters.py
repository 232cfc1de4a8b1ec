import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from backpropd.processes.counters import SharedCounters, SharedSemaphore


def in_processes(count):
    first = SharedCounters(count)
    return [first, *(SharedCounters(count, row, first.descriptor) for row in range(1, count))]


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from("ab"), st.integers(0, 2**40))), st.integers(0, 2)
)
def test_every_process_sees_the_sums_and_a_death_clears_only_what_was_held(additions, dead):
    three = in_processes(3)
    each = [{name: (counters.gauge(name), counters.counts(name, 2)) for name in "ab"} for counters in three]
    for row, name, number in additions:
        gauge, counts = each[row][name]
        gauge.own += number
        counts.own[1] += number
    three[0].clear_gauges(dead)
    for name in "ab":
        total = sum(number for _, which, number in additions if which == name)
        held = sum(number for row, which, number in additions if which == name and row != dead)
        assert [(it[name][0].total, it[name][1].totals()) for it in each] == [(held, [0, total])] * 3


def test_a_semaphore_admits_its_size_among_all_processes_in_the_order_of_asking():
    rows = [0, 0, 0, 1, 0, 2, 1, 0]
    entered = []
    inside = []

    async def visit(place, semaphore):
        await semaphore.acquire()
        entered.append(place)
        inside.append(place)
        await asyncio.sleep(0.02)
        holders = len(inside)
        inside.remove(place)
        semaphore.release()
        return holders

    async def main():
        semaphores = [SharedSemaphore(counters, "permits", 2) for counters in in_processes(3)]
        return await asyncio.gather(*(visit(place, semaphores[row]) for place, row in enumerate(rows)))

    assert max(asyncio.run(main())) == 2
    assert entered == list(range(len(rows)))
