"""The Prometheus metrics of prediction logs. Only the main process keeps them."""

from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge

from backprop import v1 as pb
from backpropd.model.checks import set_options

LOGGED = "logged"
# Why a row may be dropped, in words that follow "because".
CAUSES = {
    "no_key": "their calls did not send the key",
    "quota": "the project had used its quota",
    "disk_full": "the disk was full",
    "store": "the store was away",
    "backlog": "they came faster than the store took them",
}


class LogMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"backprop_{name}", meaning, ["project", "version", *labels], registry=registry)

        self._rows = Counter(
            "backprop_log_rows",
            "Predictions that were logged, or why they were dropped.",
            ["project", "model", "result"],
            registry=registry,
        )
        self._live = gauge("live_score", "The score of recent predictions that have an outcome.", "metric")
        self._reported = gauge("reported_score", "The score that the version reported.", "metric")
        self._fallen = gauge("live_score_fallen", "1 if the live score is clearly worse than reported.")

    def count_rows(self, project: str, model: str, by_result: Mapping[str, int]) -> None:
        for result in (LOGGED, *CAUSES):  # all from the start, or Prometheus would miss a first increase
            self._rows.labels(project, model, result).inc(by_result.get(result, 0))

    def show_scores(self, by_project: Sequence[tuple[str, pb.LiveScores]]) -> None:
        """Replaces all that were shown."""
        for gauge in (self._live, self._reported, self._fallen):
            gauge.clear()
        for project, scores in by_project:
            for score in scores.recent:
                if score.version not in scores.serving:
                    continue
                self._fallen.labels(project, score.version).set(bool(score.fallen))
                for gauge, metrics in ((self._live, score.metrics), (self._reported, score.reported)):
                    for name, value in set_options(metrics).items():
                        gauge.labels(project, score.version, name).set(value)
