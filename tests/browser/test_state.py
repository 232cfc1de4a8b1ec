"""What a visitor has chosen outlasts an error, a reload and Back, and no page shows what is not so."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.actions import PENGUINS, button, choose_file, drop_file, ignore_status
from tests.e2e.tables import QUICK, blobs

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")


def disturb(page):
    page.reload()
    page.goto("/projects")
    page.go_back()


def test_one_threshold_serves_the_whole_page(page, console, bp):
    version = bp.train(blobs(600), "label", model="one-threshold", **QUICK).wait()
    rows = pd.DataFrame(blobs(300, seed=1))
    low = version.evaluation.targets[0].thresholds[0].threshold
    flagged = bp.predict(version, rows, threshold=low).values == "yes"
    assert flagged.sum() > (bp.predict(version, rows).values == "yes").sum()
    page.goto("/models/one-threshold/1")
    page.locator("#slider").fill("0")
    disturb(page)
    drop_file(page, "wrong.csv", "a,b\n1,2\n")
    button(page, "Download predictions").click()
    expect(page.get_by_role("alert")).to_contain_text("missing columns")
    ignore_status(console, 400)
    expect(page.locator("#slider")).to_have_value("0")

    drop_file(page, "rows.2024.07.csv", rows.to_csv(index=False))
    with page.expect_download() as download:
        button(page, "Download predictions").click()
    assert download.value.suggested_filename == "rows.2024.07-predictions.csv"
    answers = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["prediction"] == "yes" for row in answers] == flagged.tolist()
    button(page, "Score it").click()
    scores = page.get_by_label("Scores on the file")
    expect(scores).to_contain_text(f"flagged at a probability of {low:g}")
    expect(scores.locator("dd").first).to_have_text(f"{(flagged == (rows.label == 'yes')).mean():.4f}")

    page.get_by_label("Threshold", exact=True).fill("0.123")
    expect(page.locator("#unscored")).to_be_visible()
    expect(page.locator("#file-threshold")).to_have_value("0.123")


def test_a_dataset_keeps_its_reading_and_the_choices_made_on_it(page, bp):
    page.goto("/datasets")
    page.get_by_text("How to read it").click()
    page.get_by_label("Missing").fill("island=Dream")
    drop_file(page, "birds.csv", PENGUINS.read_text())
    page.get_by_label("Column to predict").select_option(label="species")
    page.get_by_label("Model name").fill("chosen")
    page.get_by_label("Leave out sex").check()
    first = page.url
    page.get_by_label("Kind of year").select_option(label="category")
    button(page.locator(".columns > li").last, "Read it again").click()
    expect(page.locator(".columns > li").last.locator(".bars")).to_contain_text("2008")
    second = page.url

    for address, step in ((first, page.go_back), (second, page.go_forward), (second, lambda: disturb(page))):
        step()
        name = re.search("ds-[a-z0-9]+", address)[0]
        expect(page.locator(".meta code")).to_have_text(name)
        expect(page.locator("#train")).to_have_attribute("action", f"/datasets/{name}/train")
        expect(page.get_by_label("Model name")).to_have_value("chosen")
        expect(page.get_by_label("Leave out sex")).to_be_checked()
    button(page, "Train").click()
    page.get_by_role("link", name="Train another").click()
    expect(page.get_by_label("Missing")).to_have_value("island=Dream")
    assert (bp.models.version("chosen").spec.targets, bp.models.version("chosen").spec.drop) == (
        ["species"],
        ["sex"],
    )

    page.get_by_text("Read it differently").click()
    page.get_by_label("Sheet").fill("June")
    disturb(page)
    expect(button(page, "Train")).to_be_disabled()
    page.get_by_label("Sheet").fill("")
    expect(button(page, "Train")).to_be_enabled()


def test_another_sheet_is_one_click_away(page, tmp_path):
    with pd.ExcelWriter(tmp_path / "months.xlsx") as book:
        pd.DataFrame(blobs(50)).to_excel(book, sheet_name="May", index=False)
        pd.DataFrame(blobs(30)).to_excel(book, sheet_name="<b>June", index=False)
    page.goto("/datasets")
    page.get_by_label("A table to upload").set_input_files(tmp_path / "months.xlsx")
    expect(page.locator(".meta")).to_contain_text("50 rows")
    button(page, "<b>June").click()
    button(page, "Read it again").first.click()
    expect(page.locator(".meta")).to_contain_text("30 rows")


def test_the_chosen_series_is_drawn_and_kept(page, bp, tmp_path):
    dates = pd.date_range("2024-01-01", periods=120)
    noise = np.random.default_rng(0).normal(size=(2, 120)).cumsum(axis=1)
    shops = [("Leeds", 1000 + noise[0]), ("<i>York", 100 + noise[1])]
    table = pd.concat(pd.DataFrame({"date": dates, "shop": shop, "sold": sold}) for shop, sold in shops)
    version = bp.train(table, "sold", model="shops", horizon=7, **QUICK).wait()
    asked = pd.DataFrame({"date": pd.date_range("2024-04-30", periods=7), "shop": "<i>York"})
    last = bp.predict(version, asked).values[-1]
    is_drawn = "last => Math.abs(document.getElementById('series-chart').data?.at(-1).y.at(-1) - last) < 0.01"

    page.goto("/models/shops/1")
    page.get_by_label("Series, largest first").select_option(label="<i>York")
    page.wait_for_function(is_drawn, arg=float(last))
    disturb(page)
    page.wait_for_function(is_drawn, arg=float(last))
    expect(page.locator("#series option:checked")).to_have_text("<i>York")
    assert b"charts." not in version.export(tmp_path / "shops.safetensors").read_bytes()


def test_a_leak_is_marked_in_the_list_and_its_remedy_leaves_it_out(page, bp):
    table = blobs(400)
    job = bp.train(table | {"boat": table["label"] == "yes"}, "label", model="leaking", epochs=20)
    job.wait()
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/jobs?model=leaking")
    expect(page.locator(f"#{job.name} .caution")).to_be_visible()
    expect(page.locator(f"#{job.name}").get_by_text("accuracy")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.goto("/models/leaking/1")
    page.get_by_role("link", name="Leave out boat").click()
    expect(page.get_by_label("Leave out boat")).to_be_checked()
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map((each) => each.id)")
    assert len(ids) == len({*ids})
    button(page, "Train").click()
    expect(page.get_by_role("link", name="Open version 2")).to_be_visible()
    assert bp.models.version("leaking").spec.drop == ["boat"]


def test_an_upload_that_the_network_cuts_says_so_and_can_be_sent_again(page, console):
    page.goto("/datasets")
    page.route(re.compile(r"/datasets\?.*name="), lambda route: route.abort(), times=1)
    choose_file(page, "cut.csv", PENGUINS.read_text())
    expect(page.get_by_role("alert")).to_contain_text("connection broke")
    expect(page.get_by_text("The server is not answering")).to_be_hidden()
    button(page, "Send it again").click()
    expect(page.locator(".meta")).to_contain_text("344 rows")
    console[:] = [line for line in console if "net::ERR_" not in line]


def test_compared_jobs_share_an_axis_only_if_it_means_the_same(page, bp):
    dataset = bp.datasets.upload(blobs(300, seed=7))
    first, squared, other, search = (
        bp.train(dataset, target, model="overlaid", **options)
        for target, options in [
            ("label", QUICK),
            ("label", QUICK | {"loss": "squared_error"}),
            ("x0", QUICK),
            ("label", {"trials": 2, "epochs": 3}),
        ]
    )
    search.wait()
    for job, charts, words in [
        (squared, 1, "only the score"),
        (other, 0, "share no loss"),
        (search, 2, "A search"),
    ]:
        job.wait()
        page.goto(f"/jobs/compare?job={first}&job={job}")
        expect(page.locator("#undrawn")).to_contain_text(words)
        expect(page.locator(".chart:not(#validation)")).to_have_count(charts)


def test_a_forecast_is_drawn_as_each_times_true_mean_on_its_own_axis(page, bp):
    years, stores = np.divmod(np.arange(60 * 200), 200)
    sales = 10.0 * stores + years + np.random.default_rng(0).normal(size=len(years))
    table = pd.DataFrame({"year": 1960 + years, "store": [f"s{store}" for store in stores], "sales": sales})
    bp.train(table, "sales", model="yearly", time="year", epochs=3).wait()
    page.goto("/models/yearly/1")
    expect(page.locator("#backtest1 .xtick").last).to_contain_text(re.compile(r"^201\d"))
    drawn = page.evaluate("document.getElementById('backtest1').data[0]")
    np.testing.assert_allclose(drawn["y"], table.groupby("year").sales.mean()[drawn["x"]], 1e-5)


def test_quick_arrow_presses_each_take_a_step_of_the_trace(page, bp):
    bp.train(blobs(), "label", model="stepped", **QUICK).wait()
    page.goto("/models/stepped/1/trace")
    held = []
    page.route(re.compile(r"/trace\?"), lambda route: held.append(route), times=2)  # a slow link
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(page.locator(".stepper h2")).to_contain_text("4 of")
