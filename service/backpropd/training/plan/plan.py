"""What a training plan holds. It is plain data."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.predictors.forecaster import Trend
from backpropd.model.predictors.period import Period
from backpropd.training.examples import Examples
from backpropd.training.holdout.splits import Split
from backpropd.training.rest import Sample
from backpropd.training.spec.presets import changed

MAIN = "main"


class Scoring(NamedTuple):
    """What an evaluation says of its rows."""

    scored_on: pb.ScoredOn
    rows: str
    method: str
    others: list[pb.Evaluation]  # by hold-outs that do not lead


class Candidate(NamedTuple):
    """One way to train the job. The first is published, unless a later one does as well."""

    name: str  # of its stage
    label: str  # for `Progress.stage`
    options: dict[str, Any]  # in place of the job's
    signature: pb.Signature
    warm_start: bool
    publishable: bool  # if not, it only shows how long new networks should train
    folds: list[Split]
    scoring: Scoring
    findings: list[pb.Finding]  # reported if it is published


class Recipe(NamedTuple):
    """One way to train a forecasting network."""

    name: str
    levels: int  # in one step of time: 0 learns the seasons alone, and more start from a more recent level
    trend: bool
    thorough: bool  # if not, it is brief and smooth, which suits noisy series
    warm_start: bool = False  # from a retrain's starting model, which knows rows that the table lacks


class Window(NamedTuple):
    """The rows that forecasting networks learn from, and any later ones that they are scored on."""

    name: str
    split: Split
    step: float  # a length of time whose mean no season moves
    trend: Trend | None


class SeriesPlan(NamedTuple):
    """Periods are numbered so that the table's last is 0."""

    keys: list[str]
    series_count: int
    period: Period
    horizon: int
    horizon_words: str
    seasons: list[int]  # the main one first
    origins: list[int]  # the last period that each backtest knows
    cut: int  # the last period that the backtests' networks learn from


class ForecastPlan(NamedTuple):
    column: str
    horizon: float  # in the column's unit
    series: SeriesPlan | None  # without it, the rows are events
    time_proxies: list[str]  # other inputs that only tell the time
    recipes: list[Recipe]
    backtests: list[Window]  # in order of time. Series have one.
    final: Window
    findings: list[pb.Finding]  # reported if there is time for the forecast


@dataclass(frozen=True)
class TrainingPlan:
    usable: Array  # the rows to learn from
    weights: Array | None  # in place of the table's, where a row stands for its copies
    groups: Array | None  # equal for rows that stay on one side of every split
    findings: list[pb.Finding]
    candidates: list[Candidate]
    forecast: ForecastPlan | None
    sample: Sample | None = None  # of a table that is too large for memory. All other rows here are its.

    def setup(self, candidate: Candidate, spec: pb.TrainingSpec, table: Examples) -> "Setup":
        """`spec` and `table` are the job's, as `prepare` read it."""
        examples = replace(
            table,
            signature=candidate.signature,
            usable=self.usable,
            weights=table.weights if self.weights is None else self.weights,
            groups=self.groups,
            rest=replace(table.rest, sample=self.sample) if table.rest and self.sample else None,
        )
        return Setup(self, candidate, changed(spec, **candidate.options), examples)


class Setup(NamedTuple):
    """A candidate with its spec and its rows, ready to train."""

    plan: TrainingPlan
    candidate: Candidate
    spec: pb.TrainingSpec
    examples: Examples

    @property
    def backtest_leads(self) -> bool:
        """Whether later periods, and not the folds, are known to show how new rows will be answered."""
        return bool(self.plan.forecast and self.examples.validation is None)
