"""From a served model to its successor, on the model's page."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.actions import button, drop_file
from tests.e2e.loans import loans

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")


def test_outcomes_show_a_fall_and_a_retrained_version_takes_over_by_a_canary(page, bp):
    first = bp.train(loans(600, 0), "bad", model="life", epochs=20, split="random", tags={"month": "june"})
    bp.models.promote(first.wait())

    def send_a_month(seed):
        rows = loans(500, seed, flipped=True)
        bp.predict("life", rows)
        drop_file(page, "outcomes.csv", rows[["loan", "bad"]].to_csv(index=False))
        expect(page.locator("#result")).to_contain_text("500 matched a prediction")

    page.goto("/models/life")
    expect(page.locator("#version1")).to_contain_text(re.compile("month=june.*600 rows", re.S))
    page.get_by_label("Key", exact=True).fill("loan")
    button(page, "Start logging").click()
    expect(page.locator("#live")).to_contain_text("0 predictions logged by loan")
    send_a_month(1)
    page.reload()
    expect(page.get_by_label("Warnings")).to_contain_text("life@1 has got worse")
    expect(page.locator("#live-chart .point").first).to_be_visible()
    [score] = bp.log.scores("life").recent
    expect(page.locator("#version1 .warning")).to_contain_text(f"{score.metrics.accuracy:.4f}")

    button(page, "Retrain on the logged rows").click()
    expect(page.get_by_role("link", name="Open version 2")).to_be_visible()
    page.goto("/models/life")
    expect(page.locator("#version2")).to_contain_text("500 rows of log of life, after life@1")
    send_a_month(2)
    for number in (1, 2):
        page.get_by_label(f"Compare version {number}").check()
    button(page, "Compare").click()
    button(page, "Compare on the logged rows").click()
    expect(page.locator(".verdict")).to_contain_text("life@2 is better")

    page.goto("/models/life/2")
    page.get_by_label("% of calls").fill("10")
    button(page, "Promote").click()
    expect(page.locator("#doubts")).to_contain_text("flags")  # since the classes have changed places
    button(page, "Promote it anyway").click()
    expect(page.locator("h1")).to_contain_text("10.0% of prod")
    page.goto("/models/life")
    expect(page.locator("#events tr").first).to_contain_text("10.0% of its calls")
    button(page, "End the canary").click()
    expect(button(page, "Roll back")).to_be_visible()
    assert (bp.models.get("life").aliases, bp.models.get("life").canaries) == ({"prod": 1}, {})
