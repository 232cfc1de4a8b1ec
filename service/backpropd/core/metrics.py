"""Prometheus metrics. Labels come from fixed sets, except those of drift, which are limited and expire."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

import grpc
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from backprop import v1 as pb
from backprop.text import shorten
from backpropd.processes.counters import SharedCounters

if TYPE_CHECKING:
    from backpropd.store.jobs.jobs import JobCounts

STATUS_BY_CODE = {status.value[0]: status for status in grpc.StatusCode}

_FIRST_BUCKET = len(STATUS_BY_CODE)
_CALL_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_CHECKPOINT_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2, 10, 30, 120)
_MAX_DRIFT_SCORES = 10  # of a version's columns, and of its targets
_MAX_DRIFT_VERSIONS = 100
_DRIFT_SHOWN_SECONDS = 3600  # how long a version's gauges outlast its last call
_LONGEST_LABEL = 200
_WAIT_BUCKETS = (0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600)


class CallCounts:
    """One method's calls, counted by status code and by duration, and then their total microseconds.

    They are in shared memory, so that they cover all serving processes. Only the event loop adds to them.
    """

    def __init__(self, counters: SharedCounters, method: str) -> None:
        self.counts = counters.counts(method, _FIRST_BUCKET + len(_CALL_BUCKETS) + 2)
        self._own = self.counts.own

    def add(self, code: int, seconds: float) -> None:
        own = self._own
        own[code] += 1
        own[_FIRST_BUCKET + bisect_left(_CALL_BUCKETS, seconds)] += 1
        own[-1] += round(1e6 * seconds)


class _CallMetrics(Collector):
    def __init__(self) -> None:
        self.by_method: dict[str, CallCounts] = {}

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("backprop_calls", "Finished calls.", labels=["method", "code"])
        times = HistogramMetricFamily("backprop_call_seconds", "How long calls took.", labels=["method"])
        bounds = [*(str(float(bound)) for bound in _CALL_BUCKETS), "+Inf"]
        for method, of_method in self.by_method.items():
            *counts, microseconds = of_method.counts.totals()
            for code, count in enumerate(counts[:_FIRST_BUCKET]):
                if count:
                    calls.add_metric([method, STATUS_BY_CODE[code].name], count)
            if any(buckets := counts[_FIRST_BUCKET:]):
                times.add_metric(
                    [method], list(zip(bounds, accumulate(buckets), strict=True)), microseconds / 1e6
                )
        yield from (calls, times)


class ServerMetrics:
    """Each serving process counts its calls. The main one counts everything else, and renders them all."""

    def __init__(self, counters: SharedCounters) -> None:
        self._counters = counters
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"backprop_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"backprop_{name}", meaning, labels, registry=registry, buckets=buckets)

        self._calls = _CallMetrics()
        registry.register(self._calls)
        self.queue_wait = histogram("queue_wait_seconds", "From submission to first start.", _WAIT_BUCKETS)
        self.checkpoints = histogram("checkpoint_seconds", "How long checkpoints took.", _CHECKPOINT_BUCKETS)
        self.worker_restarts = Counter("backprop_worker_restarts", "Workers that died.", registry=registry)
        self.serving_restarts = Counter(
            "backprop_serving_restarts", "Serving processes that died.", registry=registry
        )
        self.ready = gauge("ready", "1 while this process is ready for calls.")
        self._jobs = gauge("jobs", "Jobs in the whole store, by state.", "state")
        self._queue_age = gauge("queue_oldest_seconds", "Age of the first job in the queue.")
        self._training_rate = gauge("training_rows_per_second", "Summed over all running jobs.")
        self._drifted = gauge(
            "drifted_columns", "Input columns that have drifted in recent calls.", "version"
        )
        self._drift = gauge("drift_score", "The highest scores of recent calls.", "version", "column")
        self._prediction_drift = gauge(
            "prediction_drift_score", "The drift score of the answers to recent calls.", "version", "target"
        )
        self._drift_shown: dict[str, float] = {}  # when each version's gauges were set, oldest first

    def of_method(self, method: str) -> CallCounts:
        return self._calls.by_method.setdefault(method, CallCounts(self._counters, method))

    def count_jobs(self, job_counts: "JobCounts | None") -> None:
        if job_counts is None:
            self._jobs.clear()
            self._queue_age.set(0)
            self._training_rate.set(0)
            return
        for name, state in pb.JobState.items():
            if state:
                self._jobs.labels(name.removeprefix("JOB_STATE_").lower()).set(
                    job_counts.by_state.get(state, 0)
                )
        oldest = job_counts.oldest_queued
        self._queue_age.set(time.time() - oldest.create_time.ToMicroseconds() / 1e6 if oldest else 0)
        self._training_rate.set(sum(progress.rows_per_second for progress in job_counts.running))

    def show_drift(self, version: str, report: pb.Drift) -> None:
        self._hide_drift(version)
        self._drift_shown[version] = time.monotonic()
        if len(self._drift_shown) > _MAX_DRIFT_VERSIONS:
            self._hide_drift(next(iter(self._drift_shown)))
        self._drifted.labels(version).set(sum(column.drifted for column in report.columns))
        for gauge, columns in ((self._drift, report.columns), (self._prediction_drift, report.predictions)):
            for column in columns[:_MAX_DRIFT_SCORES]:
                gauge.labels(version, shorten(column.name, _LONGEST_LABEL)).set(column.score)

    def _hide_drift(self, version: str) -> None:
        self._drift_shown.pop(version, None)
        for gauge in (self._drifted, self._drift, self._prediction_drift):
            gauge.remove_by_labels({"version": version})

    def render(self) -> bytes:
        for version, since in list(self._drift_shown.items()):
            if time.monotonic() - since > _DRIFT_SHOWN_SECONDS:
                self._hide_drift(version)
        return generate_latest(self._registry)
