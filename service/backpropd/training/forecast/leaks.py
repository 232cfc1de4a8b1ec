"""In series, an earlier value or a key nearly gives the target's level away, and is no leak.

A leak also gives away the target's change from one period to the next.
"""

import numpy as np

from backprop import v1 as pb
from backprop.text import quoted
from backprop.wire import Array
from backpropd.evaluation.findings import gives_away
from backpropd.model.wording import finding
from backpropd.training.examples import Examples
from backpropd.training.forecast.series_table import SeriesTable
from backpropd.training.plan.plan import ForecastPlan

_MAX_CHANGES = 2000


def among_series(leaks: list[pb.Finding], examples: Examples, plan: ForecastPlan) -> list[pb.Finding]:
    """What becomes of the findings that columns give a target away."""
    if not leaks or not plan.series:
        return leaks
    table = SeriesTable(examples.without_validation(), plan, plan.series)
    rows = table.cell_rows
    follows = np.random.default_rng(0).permutation(table.panel.followed_cells())[:_MAX_CHANGES]

    def changes(values: Array) -> Array:
        return np.asarray(values[rows[follows + 1]] - values[rows[follows]], np.float64)

    kept = []
    strong = []
    for leak in leaks:
        [name] = leak.columns
        own = changes(examples.column(name))
        if name in (plan.column, *plan.time_proxies) or not own.any():
            continue
        is_number = name in examples.fields.number_slots
        if not is_number or any(_follows(own, changes(values)) for values in examples.targets):
            kept.append(leak)
        else:
            strong.append(name)
    for leak in kept:
        leak.remedies[0].values[:] = dict.fromkeys(each.columns[0] for each in kept)
    return kept + ([_strong_predictors(list(dict.fromkeys(strong)))] if strong else [])


def _follows(column: Array, target: Array) -> bool:
    """By a function of the changes, or by the same share of its own."""
    is_known = ~np.isnan(column)
    column = column[is_known]
    target = target[is_known]
    if not column.any() or not target.any():
        return False
    column = column / abs(column).max()
    target = target / abs(target).max()
    return gives_away(column, target) or (column @ target) ** 2 > 0.995 * (column @ column) * (
        target @ target
    )


def _strong_predictors(names: list[str]) -> pb.Finding:
    message = (
        f"The target stays close to {quoted(*names)}, as it would to its own earlier values or to a plan. "
        "The score takes such a column to be known for every row up to the horizon. Each series' history is "
        "used anyway."
    )
    remedies = [
        pb.Remedy(condition="if it is known only a few periods ahead, to so many", option="horizon"),
        pb.Remedy(condition="if it is not known ahead at all", option="drop", values=names),
    ]
    return finding("strong_predictor", message, names, *remedies)
