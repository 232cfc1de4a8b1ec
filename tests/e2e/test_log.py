"""The prediction log, its outcomes and its live scores."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import backprop
from backpropd.core.access import Role, add_token
from tests.e2e.loans import INTERFACES, assert_scores_equal_scikit_learn, loans, over_sdk, train_and_log
from tests.e2e.tables import QUICK
from tests.harness import Server, backpropd, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::backprop.ModelWarning")


def codes(result):
    return [finding.code for finding in result.findings]


def downloaded(bp, model, folder):
    return pd.read_parquet(bp.log.download(model, folder / "log.parquet"))


def test_live_scores_equal_scikit_learns_by_every_interface(server, bp, tmp_path):
    version = train_and_log(bp, "every-way")
    rows = loans(900, 1)
    asked = []
    answers = []
    for place, ask in enumerate(INTERFACES):
        for part in (slice(0, 97), slice(97, 100)):  # a few rows take other paths than many
            asked.append(rows[100 * place :][part])
            answers.append(ask(server, "every-way", asked[-1]))
    asked.append(rows[400:600])
    with ThreadPoolExecutor(16) as pool:  # these share messages
        records = asked[-1].drop(columns="bad").to_dict("records")
        answers.append(
            list(pool.map(lambda row: bp.predict("every-way", [row]).probabilities[0, 1], records))
        )
    asked.append(rows[600:800])
    asked[-1].to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    answers.append(bp.predict("every-way", tmp_path / "rows.csv").probabilities[:, 1])

    added = bp.log.outcomes("every-way", rows[["loan", "bad"]].sample(frac=1, random_state=0))
    assert (added.matched_count, added.unmatched_count, codes(added)) == (800, 100, ["unmatched_keys"])
    scores = bp.log.scores("every-way", "month")
    [score] = scores
    assert_scores_equal_scikit_learn(score, pd.concat(asked), np.concatenate(answers))
    assert (score.version, score.outcome_share, score.reported) == (
        version.name,
        1,
        version.evaluation.metrics,
    )
    assert score.start == datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    assert 0.003 < score.standard_error.roc_auc < 0.03
    assert not scores.findings


def test_nothing_is_logged_before_it_is_enabled_after_it_is_disabled_or_if_a_call_says_so(server, bp):
    bp.train(loans(200, 0), "bad", model="quiet", **QUICK).wait()
    rows = loans(10, 1)
    bp.predict("quiet", rows)
    with pytest.raises(backprop.FailedPrecondition, match="has no prediction log"):
        bp.log.scores("quiet")
    assert bp.log.enable("quiet", key="LOAN").key == ["loan"]
    counted = bp.drift("quiet").row_count
    bp.predict("quiet", rows, monitor=False)
    list(bp.predict_stream("quiet", rows, monitor=False))
    url = f"{server.http_url}/v1/models/quiet/predict?monitor=false"
    httpx.post(url, json=rows.to_dict("records"), trust_env=False).raise_for_status()
    bp.evaluate("quiet", rows)
    assert (bp.log.get("quiet").row_count, bp.drift("quiet").row_count) == (0, counted)

    bp.predict("quiet", rows)
    bp.predict("quiet", rows[:3].drop(columns="loan"))
    bp.log.disable("quiet")
    bp.predict("quiet", rows)
    log = bp.log.get("quiet")
    assert (log.enabled, log.row_count, log.dropped) == (False, 10, {"no_key": 3})
    with pytest.raises(backprop.FailedPrecondition, match="to change the key"):
        bp.log.enable("quiet", key="town")
    bp.log.disable("quiet", delete=True)
    assert bp.log.enable("quiet", key="town").row_count == 0
    actions = [event.action for event in bp.events("quiet", limit=4)]
    assert actions == ["enable_log", "disable_log", "disable_log", "enable_log"]


def test_an_outcome_belongs_to_its_keys_first_prediction_and_a_later_outcome_corrects_it(bp):
    train_and_log(bp, "first")
    rows = loans(200, 1)
    wrong = rows.assign(bad="no")
    assert bp.log.outcomes("first", wrong).findings[0].serious  # nothing matches yet
    probabilities = bp.predict("first", rows).probabilities[:, 1]
    bp.predict("first", rows.assign(amount=np.where(rows.bad == "yes", 9, 1)))  # with hindsight
    added = bp.log.outcomes("first", pd.concat([wrong, rows[:150], rows[150:].assign(bad=None)]))
    assert codes(added) == ["missing_target", "repeated_outcomes"]
    bp.log.outcomes("first", rows[150:])
    scores = bp.log.scores("first", "month")
    assert_scores_equal_scikit_learn(scores[0], rows, probabilities)
    assert (scores[0].logged_row_count, codes(scores)) == (400, ["repeated_keys"])


def test_a_key_of_several_columns_matches_however_it_is_written(bp, tmp_path):
    rows = (
        loans(300, 0)
        .assign(loan=np.arange(300) % 100, cost=lambda table: 3 * table.amount)
        .drop(columns="bad")
    )
    bp.train(rows, "cost", model="costs", split="random", **QUICK).wait()
    bp.log.enable("costs", key=["loan", "day"])
    later = rows.assign(day=pd.to_datetime(rows.day) + pd.Timedelta(days=400), amount=rows.amount + 0.001)
    later = later.drop_duplicates(["loan", "day"])
    answers = bp.predict("costs", later.drop(columns="cost")).values
    saved = later.assign(loan=later.loan.astype(float), day=later.day.dt.strftime("%d/%m/%Y"))
    saved = saved.assign(cost=saved.cost.map("{:.4f}".format).str.replace(".", ","))
    saved[["cost", "day", "loan"]].rename(columns=str.upper).to_csv(
        tmp_path / "true.csv", sep=";", index=False
    )
    assert bp.log.outcomes("costs", tmp_path / "true.csv").unmatched_count == 0
    [score] = bp.log.scores("costs", "month")
    assert score.metrics.rmse == pytest.approx(metrics.root_mean_squared_error(later.cost, answers), 1e-4)


def test_a_real_fall_is_a_serious_finding_and_a_gauge_and_early_positives_are_not(server, bp):
    version = train_and_log(bp, "falling")
    gauge = f'backprop_live_score_fallen{{project="default",version="{version.name}"}}'
    rows = loans(1500, 1)
    bp.predict("falling", rows)
    bp.log.outcomes("falling", rows[(rows.bad == "yes") & (rows.amount < 5)])  # a terrible log loss
    assert not bp.log.scores("falling").findings
    bp.log.outcomes("falling", rows)
    assert not bp.log.scores("falling").findings
    assert server.metric(gauge) == 0
    assert (
        server.metric(f'backprop_live_score{{metric="roc_auc",project="default",version="{version.name}"}}')
        > 0.8
    )

    bp.log.outcomes("falling", loans(1500, 1, flipped=True)[:500])
    scores = bp.log.scores("falling")
    assert (scores.recent[0].fallen, codes(scores)) == ("roc_auc", ["live_score_fell"])
    assert scores.findings[0].serious
    assert server.metric(gauge) == 1


def test_scores_of_rows_that_the_version_learnt_are_called_flattering(bp):
    train_and_log(bp, "learnt")
    bp.predict("learnt", loans(600, 0))
    bp.log.outcomes("learnt", loans(600, 0))
    assert codes(bp.log.scores("learnt")) == ["rows_trained_on"]


def test_the_log_is_a_dataset_that_scores_and_trains_as_its_rows_would(bp, tmp_path):
    def awkward(seed):
        rows = loans(400, seed)
        return rows.assign(
            weight=[f"{value} kg" if value > 1.5 else "unknown" for value in rows.amount[::-1]],
            seen=rows.day + "T09:30:00+02:00",
            note=[
                f"{town} asks for {amount} more, and soon"
                for town, amount in zip(rows.town, rows.amount, strict=True)
            ],
            flag=rows.amount > 3,
            secret="private",
        )

    first = bp.train(awkward(0), "bad", model="replayed", drop="secret", split="random", epochs=5).wait()
    bp.log.enable("replayed", key="loan")
    rows = awkward(1)
    rows.loc[::4, "town"] = "Bath"  # which the version does not know
    rows.loc[::9, "amount"] = np.nan
    bp.predict("replayed", rows[:300].assign(stranger="private"))
    for record in rows[300:].to_dict("records"):
        bp.predict("replayed", [record], threshold=0.01)
    with pytest.raises(backprop.FailedPrecondition, match="has an outcome yet"):
        bp.log.dataset("replayed")
    known = rows[:350]
    bp.log.outcomes("replayed", known[["loan", "bad"]])

    dataset = bp.log.dataset("replayed")
    assert [column.name for column in dataset.columns] == [*rows]
    assert bp.evaluate("replayed", dataset).metrics.log_loss == pytest.approx(
        bp.evaluate("replayed", known).metrics.log_loss
    )
    assert bp.drift("replayed", dataset).columns == bp.drift("replayed", known).columns
    second = bp.retrain("replayed", dataset).wait()
    same = bp.train(known, "bad", model="direct", drop="secret", split="random", epochs=5).wait()
    assert second.fingerprint == same.fingerprint
    assert bp.compare([first, second], dataset).evaluations[1].trained_row_count == 350
    with pytest.raises(backprop.FailedPrecondition, match="in that time"):
        bp.log.dataset("replayed", until="1h")

    bp.models.delete(first)
    whole = downloaded(bp, "replayed", tmp_path)
    assert whole.loan.tolist() == rows.loan.tolist() and whole.town.tolist() == rows.town.tolist()
    assert whole.bad.isna().tolist() == [False] * 350 + [True] * 50
    assert {*whole["log.version"]} == {first.name} and {*whole["log.answer.bad"][300:]} == {"yes"}
    assert "private" not in whole.to_csv()
    assert codes(bp.log.scores("replayed")) == ["not_scored"]


def test_forgotten_and_expired_rows_leave_the_disk_and_the_quota(start_server, tmp_path):
    server = start_server(collect_seconds=0.3)
    with server.client() as bp:
        train_and_log(bp, "m")
        empty = bp.projects.get().stored_bytes
        rows = loans(60, 1)
        for start in range(0, 60, 10):
            bp.predict("m", rows[start : start + 10])
            bp.log.outcomes("m", rows[start : start + 10])
        assert bp.projects.get().stored_bytes > empty
        dataset = bp.log.dataset("m")
        wait_until(lambda: server.metric("backprop_live_score{"))  # which nobody has asked for

        bp.predict("m", rows[:1])
        bp.projects.update("default", max_stored_bytes=1)
        forgotten = bp.log.forget("m", [*rows.loan[:25], "nobody"])
        assert (forgotten.outcome_count, forgotten.datasets) == (25, [dataset.name])
        assert downloaded(bp, "m", tmp_path).loan.tolist() == rows.loan[25:].tolist()
        assert "L1-" not in repr(bp.events()) + server.log_file.read_text()
        bp.datasets.delete(dataset)
        if "blob_url" not in server.flags:
            wait_until(lambda: len(server.blobs("log")) == 2)  # merged, and the old ones collected

        bp.log.enable("m", keep=1)
        time.sleep(1)
        assert not bp.log.scores("m")
        wait_until(lambda: bp.projects.get().stored_bytes == empty and not server.blobs("log"))


def test_a_full_quota_drops_rows_and_fails_no_call(server, bp):
    bp.projects.create("logging")
    with server.client(project="logging") as team:
        train_and_log(team, "m")
        bp.projects.update("logging", max_stored_bytes=1)
        assert len(team.predict("m", loans(7, 1))) == 7
        log = team.log.get("m")
        assert (log.row_count, log.dropped) == (0, {"quota": 7})
        assert "quota" in log.findings[0].message
        assert server.metric('backprop_log_rows_total{model="m",project="logging",result="quota"}') == 7
        team.models.delete("m")
        with pytest.raises(backprop.NotFound):
            team.log.get("m")


def test_a_full_disk_drops_rows_and_fails_no_call(disk, tmp_path):
    with (
        Server(tmp_path, prefix=disk.prefix, data_dir=disk.mount / "data", workers=1) as server,
        server.client() as bp,
    ):
        train_and_log(bp, "m")
        disk.fill()
        assert len(bp.predict("m", loans(7, 1))) == 7
        bp.log.get("m")
        assert server.metric('backprop_log_rows_total{model="m",project="default",result="disk_full"}') == 7
        disk.empty()
        bp.predict("m", loans(5, 2))
        log = bp.log.get("m")
        assert (log.row_count, log.dropped) == (5, {"disk_full": 7})
        assert not server.log("internal error")


def test_sigterm_loses_no_row_a_kill_only_the_last_and_a_backup_has_them(start_server, tmp_path):
    server = start_server(serving_processes=2)
    rows = loans(300, 1)
    with server.client() as bp:
        train_and_log(bp, "m")
        answers = [over_sdk(server, "m", rows[start : start + 10]) for start in range(0, 100, 10)]
        [other] = server.serving_processes()
        with server.http_connection_to(other) as http:
            reply = http.post("/v1/models/m/predict", json=rows[100:200].to_dict("records"))
        answers.append(np.array(reply.json()["probabilities"], np.float32)[:, 1])
        assert server.stop() == 0
        server.start()
        answers.append(over_sdk(server, "m", rows[200:]))
        wait_until(lambda: server.metric("backprop_log_rows_total") == 100, 10)
        server.restart()
        bp.log.outcomes("m", rows)
        assert_scores_equal_scikit_learn(bp.log.scores("m", "month")[0], rows, np.concatenate(answers))
        scores = bp.log.scores("m")
    if "blob_url" not in server.flags:
        assert backpropd("backup", tmp_path / "copy", "--data-dir", server.data_dir).returncode == 0
        with Server(tmp_path, data_dir=tmp_path / "copy", workers=0) as restored, restored.client() as bp:
            assert bp.log.scores("m") == scores


def test_admins_turn_it_on_and_trainers_read_it(start_server, tmp_path):
    tokens = {
        role: add_token(tmp_path / "tokens", role, role.name)
        for role in (Role.PREDICT, Role.TRAIN, Role.ADMIN)
    }
    server = start_server(tokens_file=tmp_path / "tokens")
    caller, trainer, admin = (server.client(token=token) for token in tokens.values())
    with caller, trainer, admin:
        train_and_log(admin, "m")
        caller.predict("m", loans(30, 1))
        trainer.log.outcomes("m", loans(30, 1))
        dataset = trainer.log.dataset("m")
        for refused in (
            lambda: trainer.log.enable("m", keep="1d"),
            lambda: trainer.log.disable("m"),
            lambda: trainer.log.forget("m", ["L1-0"]),
            lambda: caller.log.get("m"),
            lambda: caller.log.outcomes("m", loans(30, 1)),
            lambda: caller.log.scores("m"),
            lambda: caller.log.dataset("m"),
            lambda: caller.log.download("m", tmp_path / "log.parquet"),
            lambda: caller.evaluate("m", dataset),
            lambda: caller.drift("m", dataset),
        ):
            with pytest.raises(backprop.PermissionDenied):
                refused()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda log: log.enable("refusing", key="bad"), "is the target"),
        (lambda log: log.enable("refusing", key=["loan", "Loan"]), "each once"),
        (lambda log: log.enable("refusing", keep=0), "from a second"),
        (lambda log: log.outcomes("refusing", {"lone": ["a"], "bad": ["no"]}), "'loan'; did you mean 'lone'"),
        (lambda log: log.outcomes("refusing", {"loan": ["a"], "other": ["no"]}), "missing column 'bad'"),
        (lambda log: log.outcomes("refusing", {"loan": ["a"], "bad": [None]}), "no row has a value of 'bad'"),
        (lambda log: log.forget("refusing", [("a", "b")]), "a value for each of loan"),
        (lambda log: log.scores("refusing", "year"), "period"),
        (lambda log: log.dataset("refusing", since="July"), "2024-07-01 or 30d"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(bp, act, message):
    if "refusing" not in [model.name for model in bp.models.list()]:
        train_and_log(bp, "refusing")
    with pytest.raises(backprop.InvalidArgument, match=message):
        act(bp.log)
    assert bp.log.get("refusing").outcome_count == 0
