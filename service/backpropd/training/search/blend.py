"""Chooses a blend of trials, by Caruana's greedy selection, and scores it on rows that did not choose it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, takewhile

import numpy as np

from backprop.wire import Array
from backpropd.model import Model, Tensors
from backpropd.model.parts import Part, Parts
from backpropd.model.stored import under
from backpropd.training.fit import Judge
from backpropd.training.forecasting import Forecast
from backpropd.training.holdout.plan import HoldOut
from backpropd.training.search.results import Trained, by_backtest, compared_rows

_PICKS = 20
_DEFAULT_PICKS, _DEFAULT_PICKS_IN_BACKTEST = 2, 8  # one period says less than its number of rows suggests
_MOST_MODELS, _MOST_COST = 5, 4.5  # so that a prediction costs at most 5 times the default's
_COST_OF_INPUT, _COST_OF_PASS = 30, 1000  # encoding and look-ups, beside the products
_BLOCKS = 4


def blend(results: Sequence[Tensors], hold_out: HoldOut) -> tuple[Trained, Array]:
    """The blend, with judges for an honest score, and each result's weight. The first is the default's."""
    load = cache(lambda index: Trained.from_tensors(results[index]))
    costs = _relative_costs(results)
    judges = load(0).deciding(hold_out)
    blocks = [_blocks(judges, index, hold_out) for index in range(len(judges))]

    # The squared error of weights w is wᵀ·G·w, where G holds the products of the trials' errors.
    compared = np.concatenate([own(rows) for own, rows in zip(blocks, compared_rows(judges), strict=True)])
    grams = {}
    for block in range(max(len(judges), _BLOCKS)):
        errors = np.array([tensors["errors"][compared == block].ravel() for tensors in results], np.float64)
        grams[block] = errors @ errors.T
    whole = np.sum(list(grams.values()), axis=0)
    head_start = _DEFAULT_PICKS_IN_BACKTEST if by_backtest(hold_out) else _DEFAULT_PICKS
    weights = _choose(whole, costs, head_start)

    def mixed(shares: Array, stage: int, judge: int | None = None) -> Model:
        weighted = []
        for index in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist():
            model, own = load(index).stages[stage]
            weighted.append((float(shares[index]), model if judge is None else own[judge].model))
        return _mixed(weighted)

    def judged(stage: int) -> list[Judge]:
        own, honest = load(0).stages[stage][1], []
        if own is not judges:
            return [Judge(mixed(weights, stage, index), rows) for index, (_, rows) in enumerate(own)]
        for index, (_, rows) in enumerate(own):
            for block in np.unique(numbers := blocks[index](rows)).tolist():
                shares = _choose(whole - grams[block], costs, head_start)
                honest.append(Judge(mixed(shares, stage, index), rows[numbers == block]))
        return honest

    fitted = load(0).fitted._replace(model=mixed(weights, 0), judges=judged(0))
    return Trained(fitted, Forecast(mixed(weights, 1), judged(1)) if load(0).ahead else None), weights


def _blocks(judges: Sequence[Judge], index: int, hold_out: HoldOut) -> Callable[[Array], Array]:
    """Each row's block: its judge, or of a lone judge a stretch of time or a share of the groups."""
    if len(judges) > 1:
        return lambda rows: np.full(len(rows), index)
    if hold_out.timeline and by_backtest(hold_out):
        times = hold_out.timeline.times
        cuts = np.quantile(times[judges[0].rows], np.arange(1, _BLOCKS) / _BLOCKS)
        return lambda rows: cuts.searchsorted(times[rows])
    groups = hold_out.examples.groups
    return lambda rows: (
        (rows if groups is None or hold_out.examples.validation is not None else groups[rows]) % _BLOCKS
    )


def _relative_costs(results: Sequence[Tensors]) -> Array:
    """Over the first's: of a row within the training period or of a later one, whichever is more."""
    costs = np.zeros((len(results), 2))
    for own, tensors in zip(costs, results, strict=True):
        forecasters = (under(f"ahead.forecaster{index}.", tensors) for index in count())
        own[:] = _cost(under("inside.", tensors)), sum(map(_cost, takewhile(bool, forecasters)))
    return np.asarray((costs / costs[0].clip(1)).max(axis=1))


def _cost(tensors: Tensors) -> int:
    """Of a row's answer, in multiplications or their like."""
    members, inputs, _ = tensors["layer0.weights"].shape
    weights = sum(values.size for name, values in tensors.items() if name.startswith("layer"))
    return int(weights + (members + 2) * (_COST_OF_INPUT * inputs + _COST_OF_PASS))


def _choose(gram: Array, costs: Array, head_start: int) -> Array:
    """The default keeps a share, unless a blend without it is plainly better."""
    safe, free = _greedy(gram, costs, head_start), _greedy(gram, costs, 0)
    return free if free @ gram @ free < (1 - head_start / _PICKS / 2) * safe @ gram @ safe else safe


def _greedy(gram: Array, costs: Array, head_start: int) -> Array:
    picks = np.zeros(len(costs))
    picks[0] = head_start
    for _ in range(_PICKS - head_start):
        chosen = picks > 0
        affordable = (chosen.sum() < _MOST_MODELS) & (costs + costs[chosen].sum() <= _MOST_COST * costs[0])
        picks[np.where(chosen | affordable, 2 * gram @ picks + gram.diagonal(), np.inf).argmin()] += 1
    return picks / _PICKS


def _mixed(weighted: Sequence[tuple[float, Model]]) -> Model:
    (_, first), *others = weighted
    if not others:
        return first
    peers = [Part(weight, replace(model, parts=None, extras={})) for weight, model in others]
    forecasters = [
        part._replace(weight=weight * part.weight)
        for weight, model in weighted
        for part in (model.parts.forecasters if model.parts else ())
    ]
    return replace(first, parts=Parts(peers, forecasters, first.parts.horizon if first.parts else None))
