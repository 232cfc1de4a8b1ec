"""Chooses a blend of trials, by Caruana's greedy selection, and scores it on rows that did not choose it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, takewhile

import numpy as np

from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.predictors.blend import Blend, BlendMember
from backpropd.model.predictors.forecaster import Forecaster
from backpropd.model.stored import under
from backpropd.training.fit import FoldModel
from backpropd.training.forecasting import Forecast
from backpropd.training.plan.plan import Setup
from backpropd.training.search.results import Trained, compared_rows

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

_Part = Callable[[Trained], tuple[Model, list[FoldModel]]]


def blend(results: Sequence[Tensors], setup: Setup) -> tuple[Trained, Array]:
    """The blend with its fold models, and each result's weight. The first result is the default's."""
    load = cache(lambda index: Trained.from_tensors(results[index]))
    default = load(0)
    costs = _relative_costs(results)
    deciding = default.deciding_models(setup)
    blocks = [_blocks(deciding, fold, setup) for fold in range(len(deciding))]

    # The squared error of weights w is wᵀ·G·w, where the Gram matrix G holds products of the trials' errors.
    compared = np.concatenate([own(rows) for own, rows in zip(blocks, compared_rows(deciding), strict=True)])
    grams = []
    for block in range(max(len(deciding), _BLOCKS)):
        errors = np.array([tensors["errors"][compared == block].ravel() for tensors in results], np.float64)
        grams.append(errors @ errors.T)
    gram = np.sum(grams, axis=0)
    head_start = _DEFAULT_PICKS_IN_BACKTEST if setup.backtest_leads else _DEFAULT_PICKS
    weights = _choose(gram, costs, head_start)

    def blended(shares: Array, part: _Part, fold: int | None = None) -> Model:
        weighted = []
        for index in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist():
            model, fold_models = part(load(index))
            weighted.append((float(shares[index]), model if fold is None else fold_models[fold].model))
        return _blend_of(weighted)

    def fold_models_of(part: _Part) -> list[FoldModel]:
        """Rows that chose the weights are answered, a block at a time, by what the other blocks choose."""
        folds = part(default)[1]
        if folds is not deciding:
            return [FoldModel(blended(weights, part, fold), rows) for fold, (_, rows) in enumerate(folds)]
        found = []
        for fold, (_, rows) in enumerate(folds):
            numbers = blocks[fold](rows)
            for block in np.unique(numbers).tolist():
                shares = _choose(gram - grams[block], costs, head_start)
                found.append(FoldModel(blended(shares, part, fold), rows[numbers == block]))
        return found

    in_period = default.in_period._replace(
        model=blended(weights, _in_period), fold_models=fold_models_of(_in_period)
    )
    forecast = Forecast(blended(weights, _forecast), fold_models_of(_forecast)) if default.forecast else None
    return Trained(in_period, forecast), weights


def _in_period(trained: Trained) -> tuple[Model, list[FoldModel]]:
    return trained.in_period.model, trained.in_period.fold_models


def _forecast(trained: Trained) -> tuple[Model, list[FoldModel]]:
    assert trained.forecast
    return trained.forecast


def _blocks(fold_models: Sequence[FoldModel], fold: int, setup: Setup) -> Callable[[Array], Array]:
    """Each row's block: its fold or, where there is only one, a stretch of time or a share of the groups."""
    examples = setup.examples
    if len(fold_models) > 1:
        return lambda rows: np.full(len(rows), fold)
    if setup.plan.forecast and setup.backtest_leads:
        times = examples.column(setup.plan.forecast.column)
        cuts = np.quantile(times[fold_models[0].rows], np.arange(1, _BLOCKS) / _BLOCKS)
        return lambda rows: cuts.searchsorted(times[rows])
    groups = examples.groups
    if groups is None or examples.validation is not None:
        return lambda rows: rows % _BLOCKS
    return lambda rows: groups[rows] % _BLOCKS


def _relative_costs(results: Sequence[Tensors]) -> Array:
    """Over the first's: of a row within the training period or of a later one, whichever is more."""
    costs = np.zeros((len(results), 2))
    for own, tensors in zip(costs, results, strict=True):
        forecasters = (under(f"forecast.forecaster{index}.", tensors) for index in count())
        own[0] = _cost(under("in_period.", tensors))
        own[1] = sum(map(_cost, takewhile(bool, forecasters)))
    return np.asarray((costs / costs[0].clip(1)).max(axis=1))


def _cost(tensors: Tensors) -> int:
    """Of a row's answer, in multiplications or their like."""
    members, inputs, _ = tensors["layer0.weights"].shape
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
    if not isinstance(first.predictor, Forecaster):
        return Model(in_period)
    members = []
    for weight, model in weighted:
        assert isinstance(model.predictor, Forecaster)
        members += [replace(member, weight=weight * member.weight) for member in model.predictor.members]
    return Model(Forecaster(in_period, first.predictor.horizon, members))
