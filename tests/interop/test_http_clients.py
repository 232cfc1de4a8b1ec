"""Other languages' HTTP clients predict with their default settings."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.e2e.customers import train_on_array

JAVA = ["java", Path(__file__).with_name("clients") / "Predict.java"]


@pytest.mark.parametrize("client", ["java", "curl --http2"])
def test_a_client_that_offers_http_2_predicts(server, bp, client):
    rows = train_on_array(bp, "i-http")[:5]
    url = f"{server.http_url}/v1/models/i-http/predict"
    body = json.dumps(rows.tolist())
    if client == "java":
        command = [*JAVA, url, body]
    else:
        command = ["curl", "-sS", "--noproxy", "*", "--http2", "-w", r"\n", "-d", body, url, url]
    replies = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    expected = bp.predict("i-http", rows).values.tolist()
    assert [json.loads(reply).get("predictions") for reply in replies] == [expected] * 2
