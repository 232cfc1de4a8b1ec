"""Files as people have them, and new rows by every route, through a real server."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from backprop.cli import backprop
from backprop.errors import BackpropError, InvalidArgument

QUICK = {"preset": "plain", "hidden": [8], "epochs": 20, "learning_rate": 0.05, "seed": 1}
CONTRACTS = ["Month-to-month", "One year", "Two year"]
ZIPS = ["02134", "2134", "00501"]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "customer_id": [f"C{row:04}" for row in range(120)],
            "charge": random.uniform(10, 2000, 120).round(2),
            "lines": random.integers(1, 5, 120),
            "contract": random.choice(CONTRACTS, 120),
            "zip": random.choice(ZIPS, 120),
        }
    )
    return table.assign(churn=np.where((table.charge > 900) ^ (table.zip == "2134"), "Yes", "No"))


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(content):
        path = tmp_path_factory.mktemp("files") / "table.csv"
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="module")
def answer(bp, table, save):
    bp.train(save(table), "churn", model="files", **QUICK).wait()
    return lambda rows: bp.predict("files", rows)


def assert_agree(first, second):
    np.testing.assert_allclose(first.probabilities, second.probabilities, atol=1e-6)


def test_an_upload_shows_what_was_understood(bp, table, save):
    dataset = bp.datasets.upload(save(table))
    assert [column.kind for column in dataset.columns] == ["id", "number", "number", *["category"] * 3]
    assert dataset.columns[1].mean == pytest.approx(table.charge.mean())
    assert sorted(dataset.columns[4].levels) == sorted(ZIPS)
    assert [finding.code for finding in dataset.findings] == ["id_column", "code_column"]


def test_a_resaved_table_trains_to_the_same_model(bp, table, save, answer):
    european = ("Customers, März\n\n" + table.to_csv(index=False, sep=";", decimal=",")).encode("cp1252")
    for data in (save(gzip.compress(european)), save(table.to_parquet()), table):
        version = bp.train(data, "churn", model="files-resaved", **QUICK).wait()
        again = bp.predict(version.name, save(european))
        np.testing.assert_array_equal(again.probabilities, answer(save(table)).probabilities)


def test_columns_may_be_in_another_order_with_extras_or_the_target(table, save, answer):
    expected = answer(table.drop(columns=["customer_id", "churn"]))
    shuffled = table[table.columns[::-1]].assign(remark="none")
    for rows in (shuffled, save(shuffled), shuffled.to_dict("records")):
        assert_agree(answer(rows), expected)


def test_a_missing_column_and_a_bad_cell_are_named(table, save, answer):
    broken = table.astype({"charge": object})
    broken.loc[2, "charge"] = "abc"
    for route in (save, lambda rows: rows, lambda rows: rows.to_dict("records")):
        with pytest.raises(InvalidArgument, match="'lines'"):
            answer(route(table.drop(columns="lines")))
        with pytest.raises(InvalidArgument, match=r"row 3\b.*'charge'.*'abc'"):
            answer(route(broken))


def test_a_category_in_another_case_gives_the_same_answer(table, save, answer):
    lower = answer(save(table.assign(contract=table.contract.str.lower())))
    assert_agree(lower, answer(table))
    assert not lower.findings


def test_an_unseen_category_gives_a_finite_answer_and_is_named(table, save, answer):
    rows = table.assign(contract="Lifetime")
    for reply in (answer(save(rows)), answer(rows.head(1).to_dict("records"))):
        assert np.isfinite(reply.probabilities).all()
        assert [(item.code, list(item.columns)) for item in reply.findings] == [
            ("unseen_category", ["contract"])
        ]


def test_codes_are_read_by_the_training_schema(table, save, answer):
    chosen = table.zip == "2134"
    later = answer(save(table[chosen]))
    np.testing.assert_allclose(later.probabilities, answer(table).probabilities[chosen], atol=1e-6)
    assert not np.allclose(later.probabilities, answer(table[chosen].assign(zip="02134")).probabilities)


def test_whole_numbers_decimals_and_null_agree_by_every_route(save, answer):
    rest = {"charge": 500.5, "contract": "One year", "zip": "2134"}
    records = [rest | {"lines": lines} for lines in (3, 3.0, None)]
    text = "charge,contract,zip,lines\n" + "".join(
        f"500.5,One year,2134,{cell}\n" for cell in ("3", "3.0", "")
    )
    expected = answer(records)
    np.testing.assert_allclose(expected.probabilities[0], expected.probabilities[1], atol=1e-6)
    assert_agree(answer(save(text)), expected)
    assert_agree(answer(pd.DataFrame(records)), expected)


def test_the_command_keeps_an_id_and_never_alters_a_label(bp, server, table, save):
    signed = save(table.assign(churn=np.where(table.churn == "Yes", "+1", "-1")))
    bp.train(signed, "churn", model="files-signed", task="classification", **QUICK).wait()
    words = ["predict", "files-signed", "-", "--keep", "customer_id", "--server", server.address]
    result = CliRunner().invoke(backprop, words, signed.read_bytes(), catch_exceptions=False)
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [row["customer_id"] for row in rows] == list(table.customer_id)
    assert {row["prediction"] for row in rows} == {"+1", "-1"}


def test_a_validation_file_is_read_like_the_training_file(bp, save):
    prices = np.random.default_rng(0).uniform(1000, 9000, 200)
    german = str.maketrans(".,", ",.")
    training = save("p\ty\n" + "".join(f"{f'{p:,.2f}'.translate(german)}\t{p // 10:.0f}\n" for p in prices))
    validation = save("p\ty\n" + "".join(f"{p / 1000:.3f}\t{p // 10:.0f}\n" for p in prices[:40]))
    version = bp.train(training, "y", model="validated", validation=validation, **QUICK).wait()
    rmse = bp.evaluate("validated", validation).metrics.rmse
    assert version.evaluation.metrics.rmse == pytest.approx(rmse, rel=1e-4) and rmse < 50

    dataset = bp.datasets.upload(training)
    with pytest.raises(BackpropError, match="in training with a decimal comma"):
        bp.train(dataset, "y", model="validated", validation=bp.datasets.upload(validation), **QUICK).wait()
    for like in (dataset, "validated"):
        assert bp.datasets.upload(validation, read_like=like).columns[0].minimum > 1000


def test_odd_cells_are_learnt_from_and_amounts_are_answered_in_full(bp, save):
    ratings = [row % 40 / 10 if row % 4 else ["NEW", "Closed"][row % 8 // 4] for row in range(400)]
    wages = [{"NEW": "€90K", "Closed": "€10K"}.get(rating, "€50K") for rating in ratings]
    table = pd.DataFrame({"rating": ratings, "wage": wages})
    bp.train(save(table), "wage", model="odd-cells", task="regression", **QUICK).wait()
    answers = bp.predict("odd-cells", [{"rating": "new"}, {"rating": "Closed"}, {"rating": 2.5}]).values
    np.testing.assert_allclose(answers, [90_000, 10_000, 50_000], atol=5_000)
    with pytest.raises(InvalidArgument, match="'Soon' is not a number"):
        bp.predict("odd-cells", [{"rating": "Soon"}])


def test_labels_too_long_for_a_float_stay_apart(bp, save):
    labels = [7, 2**60 + 1, 2**60 + 3]
    table = pd.DataFrame({"x": list("abc") * 20, "y": labels * 20})
    for rows in (table, save(table)):
        bp.train(rows, "y", model="long-labels", **QUICK).wait()
        assert list(map(int, bp.predict("long-labels", table[:3]).values)) == labels
        assert bp.evaluate("long-labels", rows).metrics.accuracy == 1
