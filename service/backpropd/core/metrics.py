"""Prometheus metrics. Labels come from fixed sets, or else are limited in number and expire."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from backprop import v1 as pb
from backprop.text import shorten
from backpropd.core.call_metrics import CallMetrics
from backpropd.processes.counters import SharedCounters

if TYPE_CHECKING:
    from backpropd.store.jobs.schedule import JobCounts

_CHECKPOINT_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2, 10, 30, 120)
_MAX_DRIFT_SCORES = 10  # of a version's columns, and of its targets
_MAX_DRIFT_VERSIONS = 100
_DRIFT_SHOWN_SECONDS = 3600  # how long a version's gauges outlast its last call
_LONGEST_LABEL = 200
_WAIT_BUCKETS = (0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600)


class _OfProject(Collector):
    """Only the samples that carry a project's label. All others tell of the whole server."""

    def __init__(self, registry: CollectorRegistry, project: str) -> None:
        self._registry = registry
        self._project = project

    def collect(self) -> Iterator[Metric]:
        for metric in self._registry.collect():
            own = Metric(metric.name, metric.documentation, metric.type)
            own.samples = [each for each in metric.samples if each.labels.get("project") == self._project]
            if own.samples:
                yield own


class ServerMetrics:
    """Each serving process counts its calls. The main one counts everything else, and renders them all."""

    def __init__(self, counters: SharedCounters) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"backprop_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"backprop_{name}", meaning, labels, registry=registry, buckets=buckets)

        self.calls = CallMetrics(counters)
        registry.register(self.calls)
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
            "drifted_columns", "Input columns that have drifted in recent calls.", "project", "version"
        )
        self._serious_drift = gauge(
            "serious_drift", "1 if recent calls have drifted where the model leans.", "project", "version"
        )
        self._drift = gauge(
            "drift_score", "The highest scores of recent calls.", "project", "version", "column"
        )
        self._prediction_drift = gauge(
            "prediction_drift_score",
            "The drift score of the answers to recent calls.",
            "project",
            "version",
            "target",
        )
        self._drift_shown: dict[tuple[str, str], float] = {}  # when each version's were set, oldest first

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

    def show_drift(self, project: str, version: str, report: pb.Drift) -> None:
        self._hide_drift(project, version)
        self._drift_shown[project, version] = time.monotonic()
        if len(self._drift_shown) > _MAX_DRIFT_VERSIONS:
            self._hide_drift(*next(iter(self._drift_shown)))
        self._drifted.labels(project, version).set(sum(column.drifted for column in report.columns))
        self._serious_drift.labels(project, version).set(any(found.serious for found in report.findings))
        for gauge, columns in ((self._drift, report.columns), (self._prediction_drift, report.predictions)):
            for column in columns[:_MAX_DRIFT_SCORES]:
                gauge.labels(project, version, shorten(column.name, _LONGEST_LABEL)).set(column.score)

    def _hide_drift(self, project: str, version: str) -> None:
        self._drift_shown.pop((project, version), None)
        for gauge in (self._drifted, self._serious_drift, self._drift, self._prediction_drift):
            gauge.remove_by_labels({"project": project, "version": version})

    def render(self, project: str) -> bytes:
        """The metrics of one project or, if that is empty, all of them."""
        for shown, since in list(self._drift_shown.items()):
            if time.monotonic() - since > _DRIFT_SHOWN_SECONDS:
                self._hide_drift(*shown)
        return generate_latest(_OfProject(self.registry, project) if project else self.registry)
