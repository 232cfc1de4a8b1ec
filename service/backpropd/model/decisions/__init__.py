"""What a version offers beside its plain answer: thresholds, intervals, Shapley values and a drift profile.

All of it is learnt after training and kept in `Model.extras`. A version that lacks a part says so when asked.
"""

from collections.abc import Sequence

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument
from backprop.wire import Array
from backpropd.model import Model
from backpropd.model.decisions.intervals import FEWEST_ROWS, Intervals
from backpropd.model.decisions.profile import Profile
from backpropd.model.decisions.series_intervals import SeriesIntervals
from backpropd.model.decisions.shapley import ShapleyValues, check_width
from backpropd.model.decisions.thresholds import rules_of
from backpropd.model.heads.rule import Rule
from backpropd.model.predictors import SeriesForecaster
from backpropd.model.stored import require, under
from backpropd.tables.frame import Frame

__all__ = ["Decisions", "Profile", "Rule"]


class Decisions:
    """It never changes, and threads may share it."""

    def __init__(self, model: Model) -> None:
        """Raises InvalidArgument unless the extras suit the model."""
        self.model = model
        self.own_rules = rules_of(model)
        profile = under("profile.", model.extras)
        background = under("reasons.", model.extras)
        intervals = under("intervals.", model.extras)
        self.profile = Profile(model, self.own_rules, profile) if profile else None
        self._shapley = ShapleyValues(model, self.own_rules, background) if background else None
        bounds = [model.head.bounds(target) for target in range(len(model.signature.targets))]
        require(model.head.is_regression or not intervals, "intervals")
        self._intervals = Intervals(model.fields, bounds, intervals) if intervals else None
        self._series_intervals = None
        if isinstance(model.predictor, SeriesForecaster) and (own := under("series.", intervals)):
            self._series_intervals = SeriesIntervals(model.predictor.index, bounds, own)
        self.explain_passes = self._shapley.passes if self._shapley else 0  # through the model, for one row

    def rules(self, threshold: float | None) -> list[Rule]:
        """One for each target, with a call's threshold in place of the version's own."""
        if threshold is None:
            return self.own_rules
        if self.own_rules[0].positive is None:
            raise InvalidArgument("a threshold is for a target of two classes", "threshold")
        return [Rule(rule.positive, float(threshold)) for rule in self.own_rules]

    def intervals(self, frame: Frame, outputs: Sequence[Array], level: float) -> list[tuple[Array, Array]]:
        """For each target, bounds that cover it with probability `level`. `outputs` are from `predict`."""
        if not self.model.head.is_regression:
            raise InvalidArgument("an interval is for a regression; classes have probabilities", "interval")
        if self._intervals:
            found = self._intervals.around(frame, outputs, level)
            return (
                self._series_intervals.around(frame, outputs, level, found)
                if self._series_intervals
                else found
            )
        if not self.profile:
            raise _no_profile("intervals", "interval")
        problem = (
            f"intervals are measured on {FEWEST_ROWS} or more held-out rows, and this version had too few: "
            "train it again, from scratch or with a validation table if it started from another version"
        )
        remedy = pb.Remedy(condition="to hold out every row", option="folds", values=["5"])
        raise FailedPrecondition(problem, "interval", [remedy])

    def explain(self, frame: Frame, outputs: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For each target, [rows] bases and [rows, inputs] contributions, which add up to `outputs`."""
        if not self._shapley:
            check_width(self.model)
            raise _no_profile("reasons", "explain")
        return self._shapley.explain(frame, outputs)

    def needed_profile(self) -> Profile:
        if not self.profile:
            raise _no_profile("drift", "model")
        return self.profile


def _no_profile(wanted: str, field: str) -> FailedPrecondition:
    problem = f"this version has no profile of its training table, so train it again for {wanted}"
    return FailedPrecondition(problem, field)
