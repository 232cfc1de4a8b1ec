import time

import numpy as np
import pytest

from backpropd.nn.fast import yielding
from tests.training.jobs import mixed

TABLE = mixed(600)
JOBS = {
    "tiny steps": {"preset": "PRESET_TEXTBOOK", "steps": 500},
    "helped": {"preset": "PRESET_PLAIN", "hidden": [300, 300], "epochs": 2, "on_threads": 2},
}


@pytest.fixture
def paid_off(monkeypatch):
    monkeypatch.setattr(yielding, "_paid_off", np.zeros(1, np.int64))
    return yielding._paid_off


@pytest.mark.parametrize("options", JOBS.values(), ids=JOBS)
def test_only_a_process_that_asks_for_it_yields_and_that_changes_no_bit(options, paid_off):
    expected = TABLE.fit(**options).model.fingerprint()
    assert paid_off[0] == 0
    yielding.start_yielding()
    trainer = TABLE.trainer(**options)
    began = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    paid_off[0] = 1  # forgets what the first loss was charged
    trainer.advance(0)
    assert paid_off[0] >= began
    assert TABLE.fit(**options).model.fingerprint() == expected


def test_a_process_in_debt_keeps_its_core(paid_off):
    paid_off[0] = in_an_hour = time.clock_gettime_ns(time.CLOCK_MONOTONIC) + 3600 * 10**9
    TABLE.fit(**JOBS["helped"])
    assert paid_off[0] == in_an_hour
