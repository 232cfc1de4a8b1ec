"""Writes made-up customers: churn.csv, a later july.csv, and the same with its charges in cents."""

import csv
from pathlib import Path

import numpy as np


def write(name: str, rows: int, seed: int, unit: int = 1) -> None:
    random = np.random.default_rng(seed)
    contract = random.choice(["Month-to-month", "One year", "Two year"], rows, p=[0.5, 0.3, 0.2])
    tenure = random.integers(0, 72, rows)
    calls = random.poisson(1.2, rows)
    charges = random.uniform(20, 110, rows)
    odds = np.exp(-3.2 + 2 * (contract == "Month-to-month") - tenure / 25 + charges / 90 + 0.5 * calls)
    columns = {
        "CustomerID": [f"C{seed}-{number:05}" for number in range(rows)],
        "Contract": contract,
        "Tenure": tenure,
        "MonthlyCharges": (unit * charges).round(2),
        "SupportCalls": calls,
        "Payment": random.choice(["Card", "Bank transfer", "Cheque"], rows),
        "Churn": np.where(random.random(rows) < odds / (1 + odds), "Yes", "No"),
    }
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


write("churn.csv", 5000, seed=1)
write("july.csv", 1000, seed=2)
write("july-in-cents.csv", 1000, seed=2, unit=100)
