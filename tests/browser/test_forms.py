"""Forms submit what the user meant, and keep what was entered."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.browser.actions import ENDLESS, PENGUINS, button, choose_file, drop_file, ignore_status

DAYS = "day,sold\n01/02/2024,5\n03/04/2024,9\n05/06/2024,4\n"


def test_a_remedy_marks_its_field_and_fills_it_in(page, console):
    page.goto("/datasets")
    choose_file(page, "days.csv", DAYS)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("day or .*month first"))
    expect(page.locator(".marked label")).to_have_text(["Day first"])
    assert "--" not in page.locator(".problem:visible").inner_text()
    ignore_status(console, 400)
    button(page, "Set Day first to yes").click()
    button(page, "Try again").click()
    expect(page.locator(".columns figcaption").first).to_contain_text("2024-02-01")


def test_options_for_a_refused_file_do_not_reach_the_next(page, console):
    page.goto("/datasets")
    drop_file(page, "days.csv", DAYS)
    page.get_by_label("Skip rows").fill("2")
    ignore_status(console, 400)
    drop_file(page, "penguins.csv", PENGUINS.read_text())
    expect(page.locator(".meta")).to_contain_text("344 rows")


def test_a_dataset_is_read_again_without_choosing_its_file_again(page):
    page.goto("/datasets")
    drop_file(page, "penguins.csv", PENGUINS.read_text())
    year = page.locator(".columns > li").last
    year.get_by_label("Kind of year").select_option(label="category")
    expect(button(page, "Train")).to_be_disabled()  # it would not have the new kind
    button(year, "Read it again").click()
    expect(year.locator(".bars")).to_contain_text("2008")

    page.get_by_text("Read it differently").click()
    page.get_by_label("Missing").fill("island=Dream")
    button(page, "Read it again").click()
    expect(page.locator(".columns > li").nth(1)).to_contain_text("124 missing")
    expect(year.locator(".bars")).to_contain_text("2008")


def test_the_choices_survive_paging_through_columns_and_training_another(page, bp):
    dataset = bp.datasets.upload(np.random.default_rng(0).normal(size=(40, 130)))
    page.goto(f"/datasets/{dataset.name}")
    page.get_by_label("Column to predict").select_option("7")
    page.get_by_label("Model name").fill("paged")
    page.get_by_label("Leave out 3", exact=True).check()
    button(page, "Next").click()
    expect(page.get_by_label("Leave out 123")).not_to_be_checked()
    page.get_by_label("Leave out 125").check()
    page.get_by_text("Settings").click()
    page.get_by_text("The network, and how it learns").click()
    page.get_by_label("Epochs", exact=True).fill("2")
    button(page, "Train").click()

    page.get_by_role("link", name="Train another").click()
    expect(page.get_by_label("Leave out 3", exact=True)).to_be_checked()
    expect(page.get_by_label("Hidden")).to_have_value("")
    button(page, "Train").click()
    expect(page.get_by_role("link", name="Open version 2")).to_be_visible()
    for version in bp.models.versions("paged"):
        assert (version.spec.targets, sorted(version.spec.drop), version.spec.epochs) == (
            ["7"],
            ["125", "3"],
            2,
        )


def test_a_double_click_only_cancels_and_the_page_learns_of_a_resume(page, bp, penguins):
    job = bp.train(penguins, "species", model="clicked", **ENDLESS)
    page.goto(f"/jobs/{job.name}")
    button(page, "Cancel").click()
    expect(button(page, "Resume")).to_be_visible()
    page.mouse.down(click_count=2)  # the second click, however late it comes
    page.mouse.up(click_count=2)
    assert job.refresh().state == "cancelled"
    job.resume()
    expect(button(page, "Cancel")).to_be_visible()
    job.cancel()
    assert page.url.endswith(job.name)


def test_an_answer_is_shown_only_beside_its_own_row(page, bp, penguins):
    bp.train(penguins, "island", model="tried", epochs=20).wait()
    page.goto("/models/tried/1")
    button(page, "Predict").click()
    expect(page.locator("#answer strong")).to_be_visible()
    page.get_by_label("species").fill("Gentoo")
    expect(page.locator("#answer strong")).to_be_hidden()
    expect(button(page, "Copy")).to_be_hidden()

    held = []
    page.route("**/predict", lambda route: held.append(route), times=1)  # a slow link
    with page.expect_request(re.compile("/predict")):
        button(page, "Predict").click()
    page.get_by_label("Known values").first.select_option("Chinstrap")
    button(page, "Predict").click()
    expect(page.locator("#call pre:visible")).to_contain_text("Chinstrap")
    expect(page.locator("#answer strong")).to_be_visible()


def test_the_welcome_form_keeps_its_input_through_another_job_and_an_outage(page, console, start_server):
    server = start_server()
    page.goto(server.http_url)
    page.get_by_text("How to read it").click()
    page.get_by_label("Sheet").fill("June")
    with server.client() as bp:
        bp.train(PENGUINS, "species", model="first", epochs=1).wait()
    server.kill()
    choose_file(page, "days.csv", DAYS)
    expect(page.get_by_text("The server is not answering")).to_be_visible()
    server.start()
    expect(page.get_by_text("The server is not answering")).to_be_hidden()
    expect(page.get_by_label("Sheet")).to_have_value("June")
    console[:] = [line for line in console if "net::ERR_" not in line and "status of 503" not in line]
