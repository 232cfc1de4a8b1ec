"""Writes made-up daily sales of three items in eight stores: sales.csv, and the next four weeks."""

import csv
from pathlib import Path

import numpy as np

DAYS = 730
AHEAD = 28

random = np.random.default_rng(0)
day = np.arange(DAYS + AHEAD)
dates = np.datetime64("2024-01-01") + day
rows = []
for store in range(1, 9):
    for item in ("bread", "milk", "tea"):
        level = random.lognormal(4, 0.5) * np.exp(random.normal(0, 0.015, len(day)).cumsum())
        weekend = 1 + 0.4 * (day % 7 > 4)
        promotion = random.random(len(day)) < 0.1
        units = random.poisson(level * weekend * (1 + 0.6 * promotion))
        rows += [(dates[d], store, item, int(promotion[d]), units[d]) for d in day]

header = ("date", "store", "item", "promotion", "units")
for name, is_past in (("sales.csv", True), ("january.csv", False)):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *(row for row in rows if (row[0] < dates[DAYS]) == is_past)])
