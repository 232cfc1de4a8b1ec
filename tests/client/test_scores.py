import pytest

from backprop import v1 as pb
from backprop.cli.results import headline_text
from backprop.reasons import top_reasons
from backprop.scores import score_text
from backprop.text import number, percent
from backprop.views import Evaluation


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (percent(29_988 / 30_000), "99.96%"),
        (percent(12 / 30_000), "0.04%"),
        (percent(1), "100.0%"),
        (score_text("roc_auc", 0.999_996), "0.999996"),
        (score_text("r2", -9.6529e-06), "0.0000"),
        (score_text("rmse", 9.6529e-05), "0.000096529"),
        (number(-0.0), "0"),
    ],
)
def test_a_number_never_reads_as_better_or_stranger_than_it_is(text, expected):
    assert text == expected


def test_a_list_names_the_rows_and_does_not_lead_with_accuracy_on_a_rare_class():
    def brief(rows, commonest, positive):
        scored_on = pb.SCORED_ON_TRAINING_ROWS if rows == "training rows" else pb.SCORED_ON_LATER_ROWS
        metrics = pb.Metrics(accuracy=0.99, balanced_accuracy=0.5, average_precision=0.25)
        baseline = pb.Metrics(accuracy=commonest, average_precision=positive)
        return headline_text(
            Evaluation(pb.Evaluation(rows=rows, scored_on=scored_on, metrics=metrics, baseline=baseline))
        )

    assert brief("training rows", 0.5, 0.5) == "accuracy 0.9900 on training rows (optimistic)"
    assert brief("later rows", 0.99, 0.01) == "average precision 0.2500 on later rows"
    assert brief("later rows", 0.99, 0.99) == "balanced accuracy 0.5000 on later rows"


def test_reasons_come_largest_first_in_a_caseworkers_words():
    found = top_reasons(
        ["Age", "Contract", "Note", "Town"], ["", "Monthly", "a\nb", "X"], [-0.04, 0.214, 0.003, 0], 9, True
    )
    assert list(map(str, found)) == [
        "Contract = Monthly  +0.21",
        "Age is missing  -0.04",
        "Note = a b  +0.003",
    ]
