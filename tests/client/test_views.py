import json
from datetime import UTC, datetime

import numpy as np
import pytest

import backprop
from backprop import v1 as pb
from backprop.prediction import Prediction
from backprop.views import View
from backprop.wire import encode_tensor


def test_every_public_name_loads():
    assert all(getattr(backprop, name) for name in backprop.__all__)


def test_typed_views_list_the_fields_of_their_messages():
    assert backprop.Client
    views = {name: view for name, view in View._by_name.items() if hasattr(pb, name)}
    assert {"Job", "Trace", "Column"} <= views.keys()
    for name, view in views.items():
        assert {*view.__annotations__} - {"name"} == {*getattr(pb, name).DESCRIPTOR.fields_by_name} - {"name"}


def test_a_view_gives_python_types_and_is_read_only():
    message = pb.Job(state=pb.JOB_STATE_RUNNING, create_time={"seconds": 60}, progress={"train_loss": 0.0})
    job = View(message)
    assert (job.state, job.end_time, job.progress.train_loss, job.progress.metric) == (
        "running",
        None,
        0,
        None,
    )
    assert job.create_time == datetime(1970, 1, 1, 0, 1, tzinfo=UTC)
    assert json.loads(json.dumps(job.to_dict()))["progress"]["train_loss"] == 0
    with pytest.raises(AttributeError):
        job.state = "failed"


@pytest.mark.parametrize(
    ("kind", "classes", "labels"),
    [
        (pb.COLUMN_KIND_NUMBER, ["-1", "+1"], [1, -1]),
        (pb.COLUMN_KIND_NUMBER, ["0.5", "2"], [2.0, 0.5]),
        (pb.COLUMN_KIND_BOOLEAN, ["False", "True"], [True, False]),
        (pb.COLUMN_KIND_BOOLEAN, ["No", "Yes"], ["Yes", "No"]),
        (pb.COLUMN_KIND_CATEGORY, ["01", "02"], ["02", "01"]),
    ],
)
def test_predicted_labels_keep_their_original_type(kind, classes, labels):
    target = pb.TargetPrediction(kind=kind, classes=classes, values=encode_tensor(np.array([1, 0], np.int32)))
    values = Prediction([pb.Prediction(targets=[target])] * 2).values.tolist()
    assert [(value, type(value)) for value in values] == [(label, type(label)) for label in labels] * 2
