"""A job's other tables are put on its model's clock."""

from backprop import v1 as pb
from backpropd.training.examples import prepare
from tests.tables.helpers import codes_of, read, table_of

SPEC = pb.TrainingSpec(task=pb.TASK_REGRESSION, targets=["y"], loss=pb.LOSS_SQUARED_ERROR)


def month(number, offset):
    days = range(1, 29)
    return read(
        table_of(at=[f"2024-{number:02}-{day:02}T08:00{offset}" for day in days], y=[d / 3 for d in days])
    ).frame


def test_a_validation_table_in_an_unsettled_zone_gets_a_finding():
    assert codes_of(prepare(SPEC, month(1, "+01:00"), month(2, "+01:00"), None)) == []
    assert codes_of(prepare(SPEC, month(1, "+01:00"), month(2, "-05:00"), None)) == ["unsettled_time_zone"]
