"""A seeded table with every kind of column and gaps in each, and models of it."""

import numpy as np
import pandas as pd

CONTRACTS = ["Month-to-month", "One year", "Två år"]
INPUTS = ["tenure", "charges", "contract", "town", "paperless", "joined"]


def customers(rows=300, seed=0):
    """INPUTS, and the targets `churn`, `plan` (3, 10 or 62), `late` (a boolean) and `spend`."""
    random = np.random.default_rng(seed)
    tenure, charges = random.integers(0, 72, rows), random.lognormal(4, 1, rows).round(2)
    contract = random.integers(0, 3, rows)
    score = tenure / 36 - np.log(charges) + 2 + contract + random.normal(scale=0.3, size=rows)
    table = pd.DataFrame(
        {
            "tenure": tenure.astype(float),
            "charges": charges,
            "contract": np.array(CONTRACTS, object)[contract],
            "town": np.array([f"Town {n}" for n in random.zipf(1.4, rows) % 50], object),
            "paperless": np.array(["true", "false"], object)[random.integers(0, 2, rows)],
            "joined": pd.to_datetime(random.integers(1_500_000_000, 1_700_000_000, rows), unit="s"),
        }
    )
    return table.mask(random.random(table.shape) < 0.05).assign(
        churn=np.where(score < 0, "Yes", "No"),
        plan=np.array([3, 10, 62])[np.digitize(score, [-0.5, 0.5])],
        late=tenure < 30,
        spend=5e4 + 1e3 * score,
    )


def train(bp, model, target="churn", **options):
    table = customers()[INPUTS + ([target] if isinstance(target, str) else target)]
    task = "regression" if "spend" in target else "classification"
    return bp.train(table, target, model=model, **{"task": task, "epochs": 3} | options).wait()


def columns(table):
    """The inputs as other programs hold them: float64, dates as seconds, and texts with "" for a gap."""
    table = table.assign(joined=(table["joined"] - pd.Timestamp(0)).dt.total_seconds())
    return {
        name: table[name].to_numpy()
        if table[name].dtype == float
        else table[name].fillna("").to_numpy(object)
        for name in INPUTS
    }


def records(table):
    table = table[INPUTS].assign(joined=table["joined"].dt.strftime("%Y-%m-%d %H:%M:%S"))
    return table.astype(object).where(table.notna(), None).to_dict("records")


def train_on_array(bp, model, width=4, **options):
    """Labels 3, 10 and 62 from a matrix, which it returns."""
    matrix = np.random.default_rng(1).normal(size=(200, width)).astype(np.float32)
    labels = np.array([3, 10, 62])[matrix[:, :3].argmax(axis=1)]
    options = {"preset": "plain", "task": "classification", "epochs": 3} | options
    bp.train(matrix, labels, model=model, **options).wait()
    return matrix
