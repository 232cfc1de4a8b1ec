"""The work of reasons is bounded before it is done."""

import httpx
import numpy as np
import pandas as pd
import pytest

import backprop


def test_too_many_rows_of_a_wide_model_are_refused_by_every_route(bp, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 4000))).add_prefix("x").round(2)
    bp.train(table, table["x0"].to_numpy(), model="x-wide", preset="plain", hidden=[4], epochs=1).wait()
    table.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (table[:30], tmp_path / "rows.csv"):
        with pytest.raises(backprop.ResourceExhausted, match=r"too many rows to explain.*--max-explain-work"):
            bp.explain("x-wide", rows)
    assert bp.explain("x-wide", table[:1]).contributions.shape == (1, 4000)


def test_many_cheap_rows_are_refused_in_one_message_but_streamed(start_server):
    server = start_server(max_explain_work=2 * 10**9)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["a", "b"])
    with server.client() as bp:
        bp.train(table, table.sum(axis=1).to_numpy(), model="narrow", preset="plain", hidden=[4]).wait()
        assert bp.explain("narrow", table).contributions.shape == (3000, 2)
    url = f"{server.http_url}/v1/models/narrow/predict?explain=true"
    refusal = httpx.post(url, json=table.to_numpy().tolist(), trust_env=False)
    assert refusal.is_client_error and "stream the rows" in refusal.text
