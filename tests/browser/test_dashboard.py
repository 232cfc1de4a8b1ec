"""The dashboard as people use it. Any error in the console fails a test."""

import csv
import functools
import http.server
import io
import re
import threading

from playwright.sync_api import expect

from backpropd.core.access import Role, add_token
from tests.browser.actions import (
    ENDLESS,
    PENGUINS,
    button,
    choose_file,
    drop_file,
    ignore_status,
    wait_for_curve,
)


def test_a_newcomer_uploads_trains_predicts_and_promotes(page, start_server):
    server = start_server()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.http_url)
    expect(page.get_by_role("heading", name="Train your first model")).to_be_visible()

    drop_file(page, "Penguins.csv", PENGUINS.read_text())
    expect(page.get_by_text("344 rows")).to_be_visible()
    page.get_by_label("Column to predict").select_option(label="species")
    page.get_by_label("Leave out year").check()
    button(page, "Train").click()
    wait_for_curve(page)
    page.get_by_role("link", name="Open version 1").click()

    expect(page.get_by_label("year")).to_have_count(0)
    row = {"bill_length_mm": "49", "bill_depth_mm": "15", "flipper_length_mm": "220", "body_mass_g": "5400"}
    for column, value in row.items():
        page.get_by_label(column).fill(value)
    page.keyboard.press("Enter")
    expect(page.locator("#answer strong")).to_have_text("Gentoo")
    page.locator("#call").get_by_text("Python", exact=True).click()
    expect(page.locator("#call pre:visible")).to_contain_text("'body_mass_g': 5400")

    button(page, "Promote").click()
    expect(page.locator("h1 .alias")).to_have_text("prod")
    with server.client() as bp:
        assert bp.models.get("penguins").aliases == {"prod": 1}
    assert all(url.startswith(f"{server.http_url}/") for url in requested)


def test_the_curve_grows_and_marks_the_best_epoch_and_a_resume(page, bp, penguins):
    job = bp.train(penguins, "species", model="growing", **ENDLESS)
    page.goto(f"/jobs/{job.name}")
    button(page, "Cancel").focus()
    drawn = wait_for_curve(page, beyond=wait_for_curve(page))
    expect(page.locator("#loss .annotation")).to_have_text(["best"])

    page.keyboard.press("Enter")  # the updates have left the focus where it was
    expect(page.locator("h1 .state")).to_have_text("Cancelled")
    button(page, "Resume").click()
    expect(page.locator("#loss .annotation")).to_have_text(["resumed", "best"])
    wait_for_curve(page, beyond=drawn)
    job.cancel()
    expect(page.locator("h1 .state")).to_have_text("Cancelled")


def test_ticks_stay_on_their_jobs_as_the_list_grows_and_compare_them(page, bp, penguins):
    def train(**options):
        job = bp.train(penguins, "species", model="compared", epochs=5, **options)
        job.wait()
        return job

    first, second = train(learning_rate=0.01), train(learning_rate=0.002)
    page.goto("/jobs?model=compared")
    page.get_by_label(f"Compare {first.name}").check()
    expect(button(page, "Compare")).to_be_disabled()
    page.get_by_label(f"Compare {second.name}").check()
    expect(page.get_by_label(f"Compare {train().name}")).not_to_be_checked()

    button(page, "Compare").click()
    page.wait_for_url("**/compare?*")
    newest = train()
    page.go_back()
    expect(page.get_by_label(f"Compare {newest.name}")).not_to_be_checked()
    ticked = page.locator("input:checked").evaluate_all("boxes => boxes.map(box => box.value)")
    assert set(ticked) <= {first.name, second.name}
    page.go_forward()
    expect(page.locator("#validation .scatterlayer .trace")).to_have_count(2)
    expect(page.locator("#differing tr:not(.group)")).to_have_text([re.compile("learning rate0.0020.01")])


def test_markup_in_names_and_labels_stays_text(page, bp):
    columns = [
        "<img src=x onerror=alert(1)>",
        "</svg><script>alert()</script>",
        "'\"><b id=leak>",
        "<i id=leak>y</i>",
    ]
    labels = ["<a id=leak href=x>a</a>", "<b id=leak>{{7*7}}"]
    table = io.StringIO()
    csv.writer(table).writerows(
        [columns, *([n * 0.37, labels[n % 2], n % 7 + 0.5, labels[n > 30]] for n in range(60))]
    )

    def check():
        assert not page.locator("#leak, img[src=x], main script").count()

    for model, target in (("marked-labels", 3), ("marked-number", 0)):
        page.goto("/datasets")
        choose_file(page, "<b id=leak>.csv", table.getvalue())
        expect(page.locator("h1")).to_have_text("<b id=leak>.csv")
        expect(page.locator(".columns h3")).to_have_text(columns)
        check()
        page.get_by_label("Column to predict").select_option(label=columns[target])
        page.get_by_label("Model name").fill(model)
        page.get_by_text("Settings").click()
        page.get_by_text("The network, and how it learns").click()
        page.get_by_label("Hidden").fill("3")
        button(page, "Train").click()
        wait_for_curve(page)
        expect(page.locator("#settings")).to_contain_text(columns[target])
        check()

        page.get_by_role("link", name="Open version 1").click()
        page.get_by_label(columns[1]).fill(labels[1])
        button(page, "Predict").click()
        expect(page.locator("#answer small")).to_have_text(columns[target])
        if target:
            expect(page.locator(".confusion thead th")).to_have_text(labels)
        else:
            expect(page.locator("#scatter1 .point").first).to_be_visible()
        expect(page.locator(".picture")).to_contain_text("</svg><script>")
        check()

        page.get_by_role("link", name="Step through a sample").click()
        expect(page.locator(".picture")).to_contain_text("</svg><script>")
        check()


def test_the_arrow_keys_step_through_a_sample(page, bp):
    bp.train([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], model="stepped", preset="textbook").wait()
    page.goto("/models/stepped/1/trace")
    page.locator(".picture").focus()
    for stage in range(2, 8):
        assert ("δ " in page.locator(".picture").text_content().replace("δ =", "")) == (stage > 5)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#stages h2")).to_contain_text(f"{stage} of 7")
    expect(page.locator(".picture")).to_contain_text("after the step")


def test_a_file_past_the_limit_is_refused_before_it_is_sent(page, console, start_server):
    page.goto(start_server(max_upload_bytes=1000).http_url)
    with page.expect_request(re.compile("/datasets")) as upload:
        page.get_by_label("A table to upload").set_input_files(PENGUINS)
    expect(page.get_by_role("alert")).to_contain_text("the limit is 1,000 (--max-upload-bytes)")
    assert upload.value.header_value("content-length") == "0"
    ignore_status(console, 429)


def test_a_session_survives_links_from_other_sites_but_refuses_their_forms(
    page, console, start_server, tmp_path
):
    token = add_token(tmp_path / "tokens", Role.ADMIN, "")
    url = start_server(tokens_file=tmp_path / "tokens").http_url
    page.goto(f"{url}/models")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No models yet")).to_be_visible()
    assert page.evaluate("document.cookie") == ""

    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text(
        f'<a href="{url}/datasets">Link</a>'
        f'<form method=post action="{url}/sign-out"><button>Act</button></form>'
    )
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{neighbour.server_port}")  # the same site, so the cookie is sent
        button(page, "Act").click()
        expect(page.get_by_role("heading", name="Not allowed")).to_be_visible()
        page.goto(f"http://localhost:{neighbour.server_port}")  # another site, so it is not
        page.get_by_role("link", name="Link").click()
        expect(page.get_by_role("heading", name="Datasets")).to_be_visible()
        neighbour.shutdown()

    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert not page.context.cookies()
    for status in (401, 403, 404):  # the neighbour has no icon
        ignore_status(console, status)


def test_every_page_fits_a_phone(page, bp, penguins):
    model = "m" * 63
    small = {"model": model, "hidden": [4], "epochs": 3}
    jobs = [bp.train(penguins, "species", preset=preset, **small) for preset in ("plain", "auto")]
    plain = jobs[0].wait().number  # narrow enough to trace
    for job in jobs:
        job.wait()
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    paths = ["/jobs", f"/jobs/{jobs[0].name}", f"/jobs/compare?job={jobs[0].name}&job={jobs[1].name}"]
    paths += ["/models", f"/models/{model}", f"/models/{model}/1", f"/models/{model}/{plain}/trace"]
    paths += [f"/models/{model}/1/drift", f"/compare?version={model}@1&version={model}@2"]
    for path in (*paths, "/projects", "/datasets", f"/datasets/{penguins.name}"):
        page.goto(path)
        expect(page.locator(".chart:not(:has(svg))")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_a_page_keeps_its_project_after_another_tab_has_chosen_another(page, start_server, tmp_path, console):
    token = add_token(tmp_path / "tokens", Role.ADMIN, "ops")
    server = start_server(tokens_file=tmp_path / "tokens")
    names = ("risk", "s" * 63)
    for name in names:
        with server.client(token=token, project=name) as bp:
            bp.projects.create(name)
            bp.train(PENGUINS, "species", model="birds").wait()
    page.goto(server.http_url)
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()
    ignore_status(console, 401)
    page.get_by_role("link", name="Project default").click()
    page.get_by_role("link", name="risk").click()
    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="birds").click()

    other = page.context.new_page()
    other.set_viewport_size({"width": 360, "height": 700})
    other.goto(f"{server.http_url}/models?project={names[1]}")
    assert other.evaluate("document.documentElement.scrollWidth") <= 360
    other.close()

    page.get_by_role("button", name="Promote").click()
    expect(page.locator("#aliases .alias")).to_have_count(1)
    page.get_by_role("link", name="Project risk").click()
    for name, aliases in zip(names, ({"prod": 1}, {}), strict=True):
        with server.client(token=token, project=name) as bp:
            assert bp.models.get("birds").aliases == aliases
