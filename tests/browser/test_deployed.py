"""The pages as they are deployed: behind TLS and tokens, and on several replicas."""

import pytest
from playwright.sync_api import expect

from backpropd.core.access import Role, add_token
from tests.browser.actions import PENGUINS, button, drop_file, ignore_status, wait_for_curve
from tests.certificates import Authority


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(button(page, "Sign out")).to_be_visible()


def test_signing_in_over_tls_and_again_returns_to_the_same_page(page, console, start_server, tmp_path):
    authority = Authority(tmp_path / "ours")
    token = add_token(tmp_path / "tokens", Role.TRAIN, "")
    cert, key = authority.issue("server")
    server = start_server(tls_cert=cert, tls_key=key, tokens_file=tmp_path / "tokens")
    with server.client(tls_ca=authority.file, token=token) as bp:
        bp.train(PENGUINS, "species", model="sealed", epochs=1).wait()
    address = f"{server.http_url}/models/sealed/1"
    page.goto(address)
    sign_in(page, token)
    [cookie] = page.context.cookies()
    assert address.startswith("https:") and cookie["secure"] and cookie["httpOnly"]

    page.context.clear_cookies()
    button(page, "Predict").click()
    sign_in(page, token)
    expect(page.get_by_role("heading", name="Try it")).to_be_visible()
    assert page.url == address
    ignore_status(console, 401)


def test_each_step_may_be_taken_on_another_replica(page, console, start_server, new_backend, tmp_path):
    if not (shared := new_backend()):
        pytest.skip("replicas share PostgreSQL, S3 and Temporal: pass --cluster")
    token = add_token(tmp_path / "tokens", Role.ADMIN, "")
    urls = [start_server(**shared, tokens_file=tmp_path / "tokens").http_url for _ in range(2)]

    def switch_replica():
        page.goto(page.url.replace(*urls))
        urls.reverse()

    page.goto(f"{urls[0]}/datasets")
    sign_in(page, token)
    ignore_status(console, 401)
    drop_file(page, "penguins.csv", PENGUINS.read_text())
    expect(page.get_by_text("344 rows")).to_be_visible()
    switch_replica()
    page.get_by_label("Column to predict").select_option(label="species")
    button(page, "Train").click()
    page.wait_for_url("**/jobs/*")
    switch_replica()
    wait_for_curve(page)
    page.get_by_role("link", name="Open version 1").click()
    button(page, "Promote").click()
    expect(page.locator("h1 .alias")).to_have_text("prod")
    switch_replica()
    expect(page.locator("h1 .alias")).to_have_text("prod")
    button(page, "Predict").click()
    expect(page.locator("#answer strong")).to_be_visible()
