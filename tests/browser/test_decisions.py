"""Evaluating a model, predicting with it and monitoring it, all without a terminal."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.actions import PENGUINS, button, drop_file


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    subprocess.run([sys.executable, PENGUINS.with_name("churn.py")], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def churn(bp, tables):
    return bp.train(tables / "churn.csv", "Churn", model="decided", epochs=8).wait()


def test_the_slider_sets_the_threshold_of_an_answer_with_reasons_and_of_a_download(page, bp, tables, churn):
    page.goto("/models/decided/1")
    expect(page.locator("dt").first).to_have_text("Average precision")
    expect(page.locator("#calibration .point").first).to_be_visible()
    low = churn.evaluation.targets[0].thresholds[1]
    page.locator("#slider").fill("1")
    expect(page.locator("[data-threshold]:visible")).to_contain_text(f"{low.recall:.4f}")

    page.get_by_label("SupportCalls").fill("4")
    button(page, "Predict").click()
    expect(page.locator("#answer strong")).to_have_text("Yes")
    expect(page.locator(".reasons")).to_contain_text("SupportCalls = 4")
    expect(page.locator("#call pre:visible")).to_contain_text(f'"threshold": {low.threshold}')

    drop_file(page, "july.csv", (tables / "july.csv").read_text())
    with page.expect_download() as download:
        button(page, "Download predictions").click()
    assert download.value.suggested_filename == "july-predictions.csv"
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    expected = bp.predict(churn, tables / "july.csv", threshold=low.threshold).values.tolist()
    assert [row["prediction"] for row in rows] == expected
    button(page, "Score it").click()
    expect(page.get_by_label("Scores on the file")).to_contain_text("1,000")


def test_two_versions_are_compared_on_a_dropped_file(page, bp, tables, churn):
    bp.train(tables / "churn.csv", "Churn", model="decided", drop=["Contract", "Tenure"], epochs=8).wait()
    page.goto("/models/decided")
    for number in (1, 2):
        page.get_by_label(f"Compare version {number}").check()
    button(page, "Compare").click()
    expect(page.locator("#differing")).to_contain_text("Contract, Tenure")
    drop_file(page, "july.csv", (tables / "july.csv").read_text())
    expect(page.locator("#result tr", has_text="log loss")).to_contain_text("worse")


def test_a_changed_unit_shows_as_drift_in_its_column(page, tables, churn):
    page.goto("/models/decided/1")
    page.get_by_role("link", name="Check for drift").click()
    page.wait_for_url("**/drift")
    drop_file(page, "cents.csv", (tables / "july-in-cents.csv").read_text())
    expect(page.get_by_role("heading", name="1 of 5 columns drifted")).to_be_visible()
    expect(page.locator("#result h3").first).to_have_text("MonthlyCharges")


def test_a_forecast_is_drawn_against_its_backtest_and_answers_with_an_interval(page, bp):
    days = np.arange(600)
    sales = 100 + days / 10 + 20 * (days % 7 > 4) + np.random.default_rng(0).normal(scale=3, size=600)
    table = {"day": np.datetime64("2023-01-01") + days, "sales": sales}
    version = bp.train(table, "sales", model="forecast", time="day").wait()
    page.goto("/models/forecast/1")
    expect(page.get_by_label("Scores", exact=True)).to_contain_text(version.evaluation.method)
    expect(page.locator("#backtest1 .scatterlayer .trace")).to_have_count(2)
    button(page, "Predict").click()
    expect(page.locator(".interval")).to_contain_text("90% prediction interval")


def test_a_budget_starts_a_search_with_a_leaderboard(page, penguins):
    page.goto(f"/datasets/{penguins.name}")
    page.get_by_label("Column to predict").select_option(label="species")
    page.get_by_label("Model name").fill("searched")
    page.get_by_text("Settings").click()
    page.get_by_label("Budget").fill("5s")
    button(page, "Train").click()
    expect(page.get_by_role("link", name="Open version 1")).to_be_visible()
    expect(page.locator("#trials")).to_contain_text("the default")
