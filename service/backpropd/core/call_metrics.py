"""Calls, counted by status and by duration in shared memory, so that they cover all serving processes."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

import grpc
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from backpropd.core.context import RequestContext
from backpropd.processes.counters import SharedCounters, SharedCounts
from backpropd.processes.labelled_counts import LabelledCounts

STATUS_BY_CODE = {status.value[0]: status for status in grpc.StatusCode}
# For each serving process. Calls that find no room are counted under their method alone.
MAX_LABEL_SETS = 1000

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_BOUNDS = [*(str(float(bound)) for bound in _BUCKETS), "+Inf"]
# The counts of one set of labels are those of each status, those of each bucket, and the total microseconds.
_FIRST_BUCKET = len(STATUS_BY_CODE)
_SIZE = _FIRST_BUCKET + len(_BOUNDS) + 1


class CallMetrics(Collector):
    def __init__(self, counters: SharedCounters) -> None:
        self._counters = counters
        self._labelled = LabelledCounts(counters, "calls", MAX_LABEL_SETS, _SIZE)
        self._by_method: dict[str, SharedCounts] = {}

    def register(self, method: str) -> None:
        self._by_method[method] = self._counters.counts(method, _SIZE)

    def add(self, call: RequestContext, code: int, seconds: float) -> None:
        """Only the event loop may call this."""
        counts = None
        if call.project:
            counts = self._labelled.own((call.method, call.project, call.version or ""), call.began)
        if counts is None:
            counts = self._by_method[call.method].own
        counts[code] += 1
        counts[_FIRST_BUCKET + bisect_left(_BUCKETS, seconds)] += 1
        counts[-1] += round(1e6 * seconds)

    def collect(self) -> Iterator[Metric]:
        calls = Metric("backprop_calls", "Finished calls.", "counter")
        times = Metric("backprop_call_seconds", "How long calls took.", "histogram")
        for labels, (*counts, microseconds) in self._label_sets():
            if not any(counts):
                continue
            for code, count in enumerate(counts[:_FIRST_BUCKET]):
                if count:
                    calls.add_sample(
                        f"{calls.name}_total", labels | {"code": STATUS_BY_CODE[code].name}, count
                    )
            buckets = counts[_FIRST_BUCKET:]
            for bound, count in zip(_BOUNDS, accumulate(buckets), strict=True):
                times.add_sample(f"{times.name}_bucket", labels | {"le": bound}, count)
            times.add_sample(f"{times.name}_count", labels, sum(buckets))
            times.add_sample(f"{times.name}_sum", labels, microseconds / 1e6)
        yield from (calls, times)

    def _label_sets(self) -> Iterator[tuple[dict[str, str], list[int]]]:
        for method, shared in self._by_method.items():
            yield {"method": method}, shared.totals()
        for (method, project, version), counts in self._labelled.totals().items():
            labels = {"method": method, "project": project}
            if version:
                labels |= {"model": version.partition("@")[0], "version": version}
            yield labels, counts
