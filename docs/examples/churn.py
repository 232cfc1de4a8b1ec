"""Writes made-up customers: churn.csv, the months after it, and July with its charges in cents."""

import csv
from pathlib import Path

import numpy as np


def customers(rows: int, seed: int, unit: int = 1, has_rival: bool = False) -> dict:
    random = np.random.default_rng(seed)
    contract = random.choice(["Month-to-month", "One year", "Two year"], rows, p=[0.5, 0.3, 0.2])
    tenure = random.integers(0, 72, rows)
    calls = random.poisson(1.2, rows)
    charges = random.uniform(20, 110, rows)
    odds = np.exp(-3.2 + 2 * (contract == "Month-to-month") - tenure / 25 + charges / 90 + 0.5 * calls)
    if has_rival:  # it wins over old customers with large bills
        odds *= np.exp((tenure - 25) / 18 + (charges - 65) / 25)
    return {
        "CustomerID": [f"C{seed}-{number:05}" for number in range(rows)],
        "Contract": contract,
        "Tenure": tenure,
        "MonthlyCharges": (unit * charges).round(2),
        "SupportCalls": calls,
        "Payment": random.choice(["Card", "Bank transfer", "Cheque"], rows),
        "Churn": np.where(random.random(rows) < odds / (1 + odds), "Yes", "No"),
    }


def write(name: str, columns: dict) -> None:
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


write("churn.csv", customers(5000, seed=1))
write("july.csv", customers(1000, seed=2))
write("july-in-cents.csv", customers(1000, seed=2, unit=100))
for seed, month in enumerate(["august", "september"], 3):
    asked = customers(3000, seed, has_rival=True)
    write(f"{month}-outcomes.csv", {"CustomerID": asked["CustomerID"], "Churn": asked.pop("Churn")})
    write(f"{month}.csv", asked)
