"""Chooses a blend of trials, by Caruana's greedy selection, and scores it on rows that did not choose it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.predictors import Forecaster, SeriesForecaster
from backpropd.model.predictors.blend import Blend, BlendMember
from backpropd.model.predictors.predictor import weighted_sum
from backpropd.model.stored import under
from backpropd.training.fit import Fold, FoldModel
from backpropd.training.forecast.backtest import Forecast
from backpropd.training.plan.plan import Setup
from backpropd.training.search.results import Trained, compared_places

_PICKS = 20
# The default starts with so many. One period of a backtest says less than its number of rows suggests.
_DEFAULT_PICKS = 2
_DEFAULT_PICKS_IN_BACKTEST = 8
_MAX_MEMBERS = 5
_MAX_COST = 4.5  # times the default's, so that a prediction takes at most about five times as long
# Encoding and look-ups, in multiplications.
_COST_OF_INPUT = 30
_COST_OF_PASS = 1000
_BLOCKS = 4
_FIRST_LAYER = "layer0.weights"


def blend(results: Sequence[Tensors], setup: Setup) -> tuple[Trained, Array]:
    """The blend with its held-out answers, and each result's weight. The first result is the default's."""
    choice = _Choice(results, setup)
    default = choice.load(0)
    in_period = default.in_period._replace(
        model=_blend_of(
            [(weight, trial.in_period.model) for weight, trial in choice.weighted(choice.weights)]
        ),
        fold_models=_blended_fold_models(choice),
    )
    return Trained(in_period, _blended_forecast(choice) if default.forecast else None), choice.weights


class _Choice:
    """The weights that all held-out rows choose, and those that all but one block of them would."""

    def __init__(self, results: Sequence[Tensors], setup: Setup) -> None:
        self.load = cache(lambda index: Trained.from_tensors(results[index]))
        self._setup = setup
        self._costs = _relative_costs(results)
        self._head_start = _DEFAULT_PICKS_IN_BACKTEST if setup.backtest_leads else _DEFAULT_PICKS
        self._deciding = deciding = self.load(0).deciding_folds(setup)

        # The squared error of weights w is wᵀ·G·w, with G the Gram matrix of the trials' errors.
        places = compared_places(deciding, setup.examples.signature)
        compared = np.concatenate([self._blocks(fold)[own] for fold, own in enumerate(places)])
        self._grams = []
        for block in range(max(len(deciding), _BLOCKS)):
            errors = np.array(
                [tensors["errors"][compared == block].ravel() for tensors in results], np.float64
            )
            self._grams.append(errors @ errors.T)
        self._gram = np.sum(self._grams, axis=0)
        self.weights = _choose(self._gram, self._costs, self._head_start)

    def weighted(self, weights: Array) -> list[tuple[float, Trained]]:
        """The trials that have a weight, the heaviest first."""
        chosen = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
        return [(float(weights[index]), self.load(index)) for index in chosen]

    def parts(self, folds: Sequence[Fold], fold: int) -> Iterator[tuple[Array, list[tuple[float, Trained]]]]:
        """Masks over a fold's rows, each with a blend that those rows had no say in."""
        if folds is not self._deciding:
            yield np.ones(len(folds[fold].rows), np.bool_), self.weighted(self.weights)
            return
        blocks = self._blocks(fold)
        for block in np.unique(blocks).tolist():
            yield (
                blocks == block,
                self.weighted(_choose(self._gram - self._grams[block], self._costs, self._head_start)),
            )

    def _blocks(self, fold: int) -> Array:
        """Each row's block: its fold or, if there is only one, a stretch of time or some of the groups."""
        setup = self._setup
        examples = setup.examples
        rows = self._deciding[fold].rows
        if len(self._deciding) > 1:
            return np.full(len(rows), fold)
        if setup.plan.forecast and setup.backtest_leads:
            times = examples.column(setup.plan.forecast.column)[rows]
            return np.asarray(np.quantile(times, np.arange(1, _BLOCKS) / _BLOCKS).searchsorted(times))
        if examples.groups is None or examples.validation is not None:
            return rows % _BLOCKS
        return np.asarray(examples.groups[rows] % _BLOCKS)


def _blended_fold_models(choice: _Choice) -> list[FoldModel]:
    folds = choice.load(0).in_period.fold_models
    return [
        FoldModel(
            _blend_of([(w, trial.in_period.fold_models[fold].model) for w, trial in weighted]), rows[is_own]
        )
        for fold, (_, rows) in enumerate(folds)
        for is_own, weighted in choice.parts(folds, fold)
    ]


def _blended_forecast(choice: _Choice) -> Forecast:
    default = _forecast(choice.load(0))
    backtests = []
    for fold, backtest in enumerate(default.backtests):
        answers = [np.empty_like(each) for each in backtest.answers]
        for is_own, weighted in choice.parts(default.backtests, fold):
            blended = weighted_sum([(w, _forecast(trial).backtests[fold].answers) for w, trial in weighted])
            for target, own in zip(answers, blended, strict=True):
                target[is_own] = own[is_own]
        backtests.append(backtest._replace(answers=answers))

    chosen = [(weight, _forecast(trial)) for weight, trial in choice.weighted(choice.weights)]
    far = default.far
    if far:
        far = far._replace(answers=weighted_sum([(w, each.far.answers) for w, each in chosen if each.far]))
    model = _blend_of([(weight, each.model) for weight, each in chosen])
    return default._replace(model=model, backtests=backtests, far=far)


def _forecast(trained: Trained) -> Forecast:
    assert trained.forecast
    return trained.forecast


def _relative_costs(results: Sequence[Tensors]) -> Array:
    """Over the first's: of a row within the training period or of a later one, whichever is more."""
    costs = np.zeros((len(results), 2))
    for own, tensors in zip(costs, results, strict=True):
        forecast = under("forecast.model.", tensors)
        networks = [name.removesuffix(_FIRST_LAYER) for name in forecast if name.endswith(f".{_FIRST_LAYER}")]
        own[0] = _cost(under("in_period.", tensors))
        own[1] = sum(_cost(under(prefix, forecast)) for prefix in networks)
    return np.asarray((costs / costs[0].clip(1)).max(axis=1))


def _cost(tensors: Tensors) -> int:
    """Of a row's answer, in multiplications or their like."""
    members, inputs, _ = tensors[_FIRST_LAYER].shape
    weights = sum(values.size for name, values in tensors.items() if name.startswith("layer"))
    return int(weights + (members + 2) * (_COST_OF_INPUT * inputs + _COST_OF_PASS))


def _choose(gram: Array, costs: Array, head_start: int) -> Array:
    """The default keeps a share, unless a blend without it is plainly better."""
    safe = _greedy(gram, costs, head_start)
    free = _greedy(gram, costs, 0)
    return free if free @ gram @ free < (1 - head_start / _PICKS / 2) * safe @ gram @ safe else safe


def _greedy(gram: Array, costs: Array, head_start: int) -> Array:
    picks = np.zeros(len(costs))
    picks[0] = head_start
    for _ in range(_PICKS - head_start):
        chosen = picks > 0
        affordable = (chosen.sum() < _MAX_MEMBERS) & (costs + costs[chosen].sum() <= _MAX_COST * costs[0])
        picks[np.where(chosen | affordable, 2 * gram @ picks + gram.diagonal(), np.inf).argmin()] += 1
    return picks / _PICKS


def _blend_of(weighted: Sequence[tuple[float, Model]]) -> Model:
    """Forecasters are blended by pooling their members."""
    (_, first), *others = weighted
    if not others:
        return first
    in_period = Blend(first.main, [BlendMember(weight, model.main) for weight, model in others])
    if isinstance(first.predictor, Forecaster):
        return Model(Forecaster(in_period, first.predictor.horizon, _pooled_members(weighted)))
    if isinstance(first.predictor, SeriesForecaster):
        return Model(SeriesForecaster(in_period, first.predictor.index, _pooled_members(weighted)))
    return Model(in_period)


def _pooled_members(weighted: Sequence[tuple[float, Model]]) -> list[Any]:
    members: list[Any] = []
    for weight, model in weighted:
        assert isinstance(model.predictor, Forecaster | SeriesForecaster)
        members += [replace(member, weight=weight * member.weight) for member in model.predictor.members]
    return members
