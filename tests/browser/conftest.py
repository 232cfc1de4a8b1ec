"""Real headless Chromium. `.ci/install-browser-tools` installs it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.actions import PENGUINS

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert found, "no Chromium is on PATH; run .ci/install-browser-tools"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def console():
    """Errors that the page has logged or thrown. A test removes those that it caused on purpose."""
    errors = []
    yield errors
    assert not errors


@pytest.fixture
def page(browser, server, start_server, console):
    """Depends on `start_server` so that it closes first: a live page logs errors once its server stops."""
    with browser.new_context(base_url=server.http_url, ignore_https_errors=True) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and console.append(message.text))
        page.on("pageerror", lambda error: console.append(str(error)))

        def answer(dialog):
            if dialog.type != "confirm":
                console.append(f"a script opened a dialog: {dialog.message}")
            dialog.accept()

        page.on("dialog", answer)
        yield page


@pytest.fixture(scope="session")
def penguins(bp):
    return bp.datasets.upload(PENGUINS)
