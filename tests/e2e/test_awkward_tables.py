"""Whatever a table is like, a job on it is refused with a cause or publishes a version that answers."""

import csv

import numpy as np
import pytest

import backprop

NAMES = ["", "x", "X ", "ünï", "a,b", "17", "id", "date", "customer_id", "=1+1", "year"]
COLUMNS = {
    "empty": lambda random, rows: [""] * rows,
    "constant": lambda random, rows: ["7"] * rows,
    "numbers": lambda random, rows: random.normal(size=rows).round(3),
    "wild": lambda random, rows: random.choice(["0", "1e30", "-1e-30", "5", ""], rows),
    "whole": lambda random, rows: random.integers(0, random.integers(2, 40), rows),
    "running": lambda random, rows: np.arange(rows),
    "amounts": lambda random, rows: [f"€{value}K" for value in random.integers(1, 900, rows)],
    "odd cells": lambda random, rows: np.where(
        random.random(rows) < 0.1, "Unknown", random.integers(0, 99, rows).astype(str)
    ),
    "categories": lambda random, rows: random.choice(["red", "Red", "n/a", "", "grün", 'say "hi"'], rows),
    "dates": lambda random, rows: (np.datetime64("2023-01-01") + random.integers(0, 900, rows)).astype(str),
    "two days": lambda random, rows: random.choice(["2024-03-01", "9999-12-31", ""], rows),
    "times": lambda random, rows: [f"{hour}:30" for hour in random.integers(0, 24, rows)],
    "text": lambda random, rows: [
        " ".join(random.choice(["so", "good", "bad", "très", "好"], 7)) for _ in range(rows)
    ],
}
TARGETS = ["numbers", "whole", "amounts", "odd cells", "categories"]
OPTIONS = [{}, {}, {"preset": "plain"}, {"preset": "textbook"}, {"folds": 2}, {"refit": False}]


def write_table(path, random):
    rows, count = random.choice([3, 12, 45, 130]), random.integers(1, 6)
    names = random.choice(NAMES, count, replace=False).tolist()
    columns = {name: COLUMNS[random.choice(list(COLUMNS))](random, rows) for name in names}
    columns = {"": [""] * rows} | columns if random.random() < 0.3 else columns
    columns["y"] = COLUMNS[random.choice(TARGETS)](random, rows)
    order = random.permutation(list(columns)).tolist()
    lines = list(zip(*(columns[name] for name in order), strict=True)) * random.choice([1, 1, 2])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([order, *lines])
    return len(lines)


@pytest.mark.filterwarnings("ignore")
def test_every_version_that_is_published_answers_its_own_table(bp, tmp_path):
    published = 0
    for seed in range(60):
        random, path = np.random.default_rng(seed), tmp_path / f"{seed}.csv"
        rows, options = write_table(path, random), OPTIONS[seed % len(OPTIONS)]
        try:
            job = bp.train(path, "y", model="awkward", header=True, hidden=[4], epochs=2, **options)
        except backprop.InvalidArgument:
            continue
        try:
            version = job.wait()
        except backprop.JobFailed as error:
            assert "diverged" in str(error) and options.get("preset") == "textbook", seed
            continue
        answer = bp.predict("awkward", path, header=True)
        numbers = answer.values if answer.probabilities is None else answer.probabilities
        assert answer.version == version.name and np.isfinite(numbers).all(), seed
        assert 0.7 * rows <= len(numbers) <= rows, seed  # a blank line is no row
        published += 1
    assert published >= 40


def awkward_dates(random, rows):
    """Stretches of dates at any step, with pauses between them and a few odd cells."""
    step = random.choice([3600, 86_400, 7 * 86_400, 30 * 86_400])
    gaps = random.integers(random.choice([0, 1]), 2 + random.choice([0, 3]), rows)
    gaps[random.integers(0, rows, random.integers(0, 4))] = random.choice([20, 340, 1000])
    moments = np.datetime64(random.choice(["1965-07-01", "2023-07-01"]), "s") + gaps.cumsum() * step
    cells = moments.astype(str).astype(object)
    odd = random.choice(["", "9999-12-31T00:00:00", "1900-01-01T00:00:00", "2131-06-01T00:00:00"])
    cells[random.integers(0, rows, random.choice([0, 1, 8]))] = odd
    return [cells, cells[::-1], random.permutation(cells)][random.integers(3)]


@pytest.mark.filterwarnings("ignore")
def test_a_table_with_awkward_dates_is_forecast(bp, tmp_path):
    forecasts = 0
    for seed in range(30):
        random, path = np.random.default_rng(seed), tmp_path / f"{seed}.csv"
        rows = random.choice([62, 90, 130])
        target = COLUMNS[random.choice(["numbers", "amounts", "categories"])](random, rows)
        lines = zip(awkward_dates(random, rows), COLUMNS["numbers"](random, rows), target, strict=True)
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["date", "x", "y"], *lines])
        options = {"folds": 3} if seed % 5 == 0 else {}
        version = bp.train(path, "y", model="awkward-dates", hidden=[4], epochs=2, **options).wait()
        answer = bp.predict(version, [{"date": "2400-01-01T00:00:00", "x": 0}, {"date": None, "x": 0}])
        assert np.isfinite(answer.values if answer.probabilities is None else answer.probabilities).all(), (
            seed
        )
        forecasts += "period" in version.evaluation.rows
    assert forecasts >= 15


def test_a_version_whose_table_had_a_blank_column_answers_by_name_and_by_position(bp, tmp_path):
    path = tmp_path / "gaps.csv"
    path.write_text(",a,,b,y\n" + "".join(f",{n % 7}.5,,{n % 5}.5,{n % 7 - n % 5}.25\n" for n in range(70)))
    bp.train(path, "y", model="gaps").wait()
    named = bp.predict("gaps", [{"a": 6.5, "b": 0.5}]).values
    assert named == pytest.approx([6.25], abs=0.5) and named == pytest.approx(
        bp.predict("gaps", [[6.5, 0.5]]).values
    )
