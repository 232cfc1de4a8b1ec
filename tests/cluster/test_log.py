"""A prediction log that two replicas share."""

import time

import numpy as np
import pandas as pd
import pytest

from tests.e2e.loans import INTERFACES, assert_scores_equal_scikit_learn, loans, over_json, train_and_log
from tests.harness import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")


@pytest.fixture
def replicas(start, backend):
    both = [start(collect_seconds=1, **backend) for _ in range(2)]
    start(command="worker", workers=1, **backend)
    with both[0].client() as bp:
        train_and_log(bp, "m")
    return both


def test_live_scores_equal_scikit_learns_on_two_replicas_and_through_kills(replicas, tmp_path):
    rows = loans(2400, 1)
    parts = iter(np.array_split(np.arange(len(rows)), 240))
    answers = np.full(len(rows), np.nan)
    may_be_lost = np.zeros(len(rows), bool)
    for end in ("stop", "kill", "kill"):
        asked = []
        for turn in range(80):
            part = next(parts)
            answers[part] = INTERFACES[turn // 2 % 4](replicas[turn % 2], "m", rows.iloc[part])
            asked.append((time.monotonic(), turn % 2, part))
            time.sleep(0.15 * (end == "kill"))
        replicas.reverse()
        getattr(replicas[0], end)()
        for moment, replica, part in asked:
            may_be_lost[part] = end == "kill" and replica == 1 and moment > asked[-1][0] - 10
        replicas[0].start()

    with replicas[0].client() as first, replicas[1].client() as second:
        second.log.outcomes("m", rows[::2])
        first.log.outcomes("m", rows[1::2])
        is_logged = rows.loan.isin(pd.read_parquet(first.log.download("m", tmp_path / "log.parquet")).loan)
        assert (is_logged | may_be_lost).all()
        for bp in (first, second):
            assert_scores_equal_scikit_learn(
                bp.log.scores("m", "month")[0], rows[is_logged], answers[is_logged]
            )


def test_a_key_is_forgotten_even_if_another_replica_has_yet_to_save_it(replicas):
    rows = loans(20, 1)
    with replicas[0].client() as first, replicas[1].client() as second:
        second.log.get("m")
        over_json(replicas[1], "m", rows)
        first.log.forget("m", rows.loan[:15])
        assert second.log.get("m").row_count == 5
        over_json(replicas[1], "m", rows[:1])  # a new prediction is a new row
        assert second.log.get("m").row_count == 6


def test_a_bucket_that_is_away_fails_no_prediction(replicas, services):
    replica = replicas[0]
    over_json(replica, "m", loans(3, 1))
    wait_until(lambda: replica.metric("backprop_log_rows_total") == 3)
    services.s3.kill()
    try:
        assert len(over_json(replica, "m", loans(7, 2))) == 7
        wait_until(
            lambda: replica.metric('backprop_log_rows_total{model="m",project="default",result="store"}') == 7
        )
    finally:
        services.s3.start()
    with replica.client() as bp:
        assert bp.log.get("m").dropped == {"store": 7}
