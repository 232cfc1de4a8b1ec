"""Tables with known answers, and models of them, for the tests of what a version offers beside its answer."""

from functools import cache

import numpy as np

from backpropd.evaluation import evaluate
from backpropd.model import Model
from backpropd.model.decisions import Decisions
from tests.training.jobs import Table


def loans(rows, seed, **changed):
    """One in twelve goes bad, and none is likelier to than not."""
    random = np.random.default_rng(seed)
    rate = random.uniform(5, 29, rows).round(2)
    income = random.lognormal(11, 0.5, rows).round()
    term = random.choice(["short", "medium", "long"], rows, p=[0.6, 0.25, 0.15])
    bad = random.random(rows) < 0.3 * ((rate - 5) / 24) ** 3 + 0.05 * (term == "long")
    age = np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows))
    columns = {"rate": rate, "income": income, "age": age, "term": term, "y": np.where(bad, "bad", "good")}
    return Table(**columns | {name: change(columns[name]) for name, change in changed.items()})


def prices(rows, seed):
    """Each column adds a known amount, and the noise depends on one that adds nothing."""
    random = np.random.default_rng(seed)
    a, b, risk = random.uniform(-1, 1, (3, rows))
    shop = random.choice(["north", "south"], rows)
    effects = np.column_stack([4 * a, 6 * (b * b - 1 / 3), 0 * risk, np.where(shop == "north", 1, -1)])
    y = effects.sum(axis=1) + random.normal(0, np.where(risk > 0, 1, 0.25))
    return Table(a=a, b=b, risk=risk, shop=shop, y=y), effects


@cache
def lender(**options):
    return loans(4000, 0).fit(epochs=6, **options)


@cache
def pricer():
    return prices(3000, 0)[0].fit(epochs=15).model


def asked(model, table):
    """From the model as it is stored."""
    frame = table.batch(model, labelled=False).inputs
    return Decisions(Model.from_tensors(model.tensors())), frame, model.predict(frame)


def scored(model, table):
    return evaluate(model, [table.batch(model)])
