"""Runs in the client's pod. Predicts in three ways until the file `stop` appears, and counts the outcomes."""

import json
import os
import ssl
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import backprop

ROW = {"x0": 1, "x1": 0, "x2": 0, "x3": 0}
TRUSTING = ssl.create_default_context(cafile=os.environ["BACKPROP_TLS_CA"])


def over_http():
    """With no retry."""
    request = urllib.request.Request(
        "https://backprop.backprop.svc:8080/v1/models/churn/predict",
        json.dumps([ROW]).encode(),
        {"authorization": f"Bearer {os.environ['BACKPROP_TOKEN']}"},
    )
    urllib.request.urlopen(request, context=TRUSTING, timeout=30).close()


def over_the_sdk(address):
    client = backprop.Client(address)
    return lambda: client.predict("churn", ROW)


def outcomes(predict):
    counts = Counter()
    while not Path("stop").exists():
        try:
            predict()
            counts["ok"] += 1
        except Exception as error:
            counts[repr(error)] += 1
        time.sleep(0.2)
    return counts


if __name__ == "__main__":
    ways = {
        "service": over_the_sdk("backprop.backprop.svc:50051"),
        "headless": over_the_sdk("dns:///backprop-headless.backprop.svc:50051"),
        "http": over_http,
    }
    for predict in ways.values():
        predict()
    Path("started").touch()
    with ThreadPoolExecutor(len(ways)) as threads:
        print(json.dumps(dict(zip(ways, threads.map(outcomes, ways.values()), strict=True))))
