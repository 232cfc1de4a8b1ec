"""Visiting the dashboard, and reading its pages."""

import html
import re
from pathlib import Path

import httpx

PENGUINS = Path(__file__).parents[2] / "docs/examples/penguins.csv"


def visitor(server, **options):
    headers = {"origin": server.http_url}
    return httpx.Client(base_url=server.http_url, headers=headers, trust_env=False, timeout=60, **options)


def signed_in(server, token):
    web = visitor(server)
    assert web.post("/sign-in", data={"token": token}).status_code == 303
    return web


def problems(response):
    """Each error on the page, by the field that it stands beside."""
    found = re.findall(r'id="(\w+)-problem" role="alert">(.*?)</p>', response.text, re.DOTALL)
    return {field: html.unescape(message) for field, message in found}


def calls(response):
    found = re.findall(r'<pre[^>]* data-label="(\w+)">(.*?)</pre>', response.text, re.DOTALL)
    return {label: html.unescape(call) for label, call in found}
