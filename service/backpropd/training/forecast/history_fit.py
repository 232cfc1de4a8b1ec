"""Prepares the history network's fit: rows that are each described from a random origin before them."""

from typing import NamedTuple

import numpy as np

from backprop import v1 as pb
from backprop.wire import Array
from backpropd.model.predictors.history_network import history_inputs
from backpropd.model.predictors.time_steps import with_number_columns
from backpropd.model.training_data.rows import EncoderOptions
from backpropd.tables.frame import Fields, Frame
from backpropd.training.examples import Examples
from backpropd.training.fit import FitPlan
from backpropd.training.forecast.calendar import LEAST_IDENTIFIER_GAIN
from backpropd.training.forecast.history import SMOOTHED, History, Outlook
from backpropd.training.forecast.series_table import Reached, SeriesTable
from backpropd.training.holdout.splits import Split
from backpropd.training.spec.presets import changed, small_spec

_FEWEST_ROWS = 50
_ROWS = 60_000
_MAX_CELLS = 2**22  # of the inputs
_TAIL_CELLS = 1_500_000  # of all origins together
_OLDEST_WEIGHT = 0.25  # the chance that the first period is drawn as an origin, beside that of the last
_MAX_RESIDUAL = 6
_BATCH_SIZE = 256
_STEPS = 400
_EPOCHS = 3


class HistoryFit(NamedTuple):
    examples: Examples
    plan: FitPlan
    residual_scales: Array  # for each distance: what the network's answers are multiplied by


def history_fit(
    table: SeriesTable, history: History, values: Array, end: int, seed: int
) -> HistoryFit | None:
    """Of the `values` of rows up to the period `end`. None if they are too few."""
    random = np.random.default_rng(seed)
    horizon = table.plan.horizon
    origins = _origins(table, history, end, random)
    if not len(origins):
        return None
    rows_wanted = min(_ROWS, _MAX_CELLS // len(table.history_fields))
    count = min(horizon, -(-rows_wanted // len(origins)))
    distances = 1 + ((np.arange(count) + random.random((len(origins), count))) * horizon / count).astype(
        np.int64
    )
    reached = table.reached(origins, distances, end)
    outlook = history.outlook(origins, distances)
    is_varying = outlook.scales[reached.origins] > 0
    reached = Reached(*(each[is_varying] for each in reached))
    if len(reached.rows) < _FEWEST_ROWS:
        return None

    scales = outlook.scales[reached.origins]
    residuals = (values[reached.rows] - outlook.simple[reached.origins, reached.distances, SMOOTHED]) / scales
    distances = distances[reached.origins, reached.distances]
    residual_scales = _residual_scales(residuals, distances, horizon)
    targets = (residuals / residual_scales[distances - 1]).clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
    # Large series decide the RMSE, but all have something to teach.
    weights = (
        np.sqrt(np.minimum(scales / np.quantile(scales, 0.98), 1)) * table.examples.weights[reached.rows]
    )

    added = [f"history {index}" for index in range(outlook.features.shape[2] + len(table.covariates))]
    signature = with_number_columns(table.history_signature, added)
    del signature.targets[1:]
    options = EncoderOptions(
        stand_ins={table.time: signature.inputs[-len(added)].name},
        skipped_cycles=("month", "year"),  # it would learn the past years' surprises by heart
        target_encoding=False,
        least_identifier_gain=LEAST_IDENTIFIER_GAIN,
    )
    frame = reached_inputs(table, Fields(signature.inputs), outlook, reached)
    rows = np.arange(len(targets), dtype=np.int32)
    examples = Examples(
        signature, [frame], [targets], weights.astype(np.float32).clip(1e-6), rows, None, [], options
    )
    different_rows = min(len(rows), 4 * len(np.unique(reached.rows)))
    steps = int(np.clip(_EPOCHS * different_rows // _BATCH_SIZE, 60, _STEPS))
    return HistoryFit(
        examples, FitPlan(_spec(signature, steps, seed), Split(rows, rows[:0])), residual_scales
    )


def reached_inputs(table: SeriesTable, fields: Fields, outlook: Outlook, reached: Reached) -> Frame:
    return history_inputs(
        table.inputs(reached.rows, table.history_fields),
        fields,
        outlook.features[reached.origins, reached.distances],
        np.array(table.covariate_slots, np.int64),
        outlook.covariate_means[reached.origins],
    )


def _origins(table: SeriesTable, history: History, end: int, random: np.random.Generator) -> Array:
    """Cells that have some history before them. Recent ones are likelier."""
    panel = table.panel
    span = end - panel.first_periods.min() + 1
    ages = panel.periods - panel.first_periods[panel.series]
    is_ripe = ages >= min(max(3, 2 * table.plan.seasons[0]), span // 2)
    cells = np.flatnonzero((table.cell_rows >= 0) & (panel.periods < end) & is_ripe)
    chances = _OLDEST_WEIGHT ** ((end - panel.periods[cells]) / span)
    count = min(len(cells), max(500, _TAIL_CELLS // max(history.tail_length, 100)))
    return np.sort(cells[np.argsort(random.exponential(size=len(cells)) / chances)[:count]])


def _residual_scales(residuals: Array, distances: Array, horizon: int) -> Array:
    """Their variance is taken to grow in a straight line with the distance."""
    squares = residuals.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL) ** 2
    centred = distances - distances.mean()
    slope = (centred * squares).sum() / max(np.square(centred).sum(), 1)
    variances = squares.mean() + slope * (np.arange(1, horizon + 1) - distances.mean())
    return np.asarray(np.sqrt(variances.clip(squares.mean() / 20 + 1e-12)))


def _spec(signature: pb.Signature, steps: int, seed: int) -> pb.TrainingSpec:
    task = pb.TrainingSpec(
        targets=[signature.targets[0].name],
        task=pb.TASK_REGRESSION,
        loss=pb.LOSS_SQUARED_ERROR,
        output_activation=pb.ACTIVATION_LINEAR,
    )
    return changed(
        small_spec(task),
        hidden=[64] * 2,
        members=2,
        bins=8,
        weight_decay=0,
        learning_rate=0.004,
        dropout=0.1,
        warmup=0.05,
        sparsity=0.25,
        batch_size=_BATCH_SIZE,
        steps=steps,
        seed=seed,
    )
