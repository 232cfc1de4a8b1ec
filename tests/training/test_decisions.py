import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from backprop import v1 as pb
from backprop.errors import FailedPrecondition, InvalidArgument
from backpropd.evaluation import drift
from backpropd.model.decisions import Rule
from tests.training.jobs import Table
from tests.training.lending import asked, lender, loans, pricer, prices


def test_a_version_without_extras_takes_a_threshold_and_asks_for_a_retrain():
    decisions, frame, outputs = asked(replace(lender().model, extras={}), loans(5, 1))
    assert decisions.rules(0.2) == [Rule(0, 0.2)]
    bare, *rows = asked(replace(pricer(), extras={}), prices(5, 1)[0])
    for call in (
        decisions.needed_profile,
        lambda: decisions.explain(frame, outputs),
        lambda: bare.intervals(*rows, 0.9),
    ):
        with pytest.raises(FailedPrecondition, match="train it again"):
            call()


CELLS = st.sampled_from([np.nan, 0, 1, -1, 0.1, 1e-300, 3e38, 1e300, -1e300])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, CELLS, st.sampled_from(["u", "v", None])), min_size=2, max_size=6))
def test_whatever_trains_can_be_asked_for_everything(rows):
    x, y, kind = (list(column) * 12 for column in zip(*rows, strict=True))
    table = Table(x=x, kind=kind, step=np.arange(len(x)) / 7, y=y)
    try:
        model = table.fit(epochs=1, members=1, validation_fraction=0.5, task=pb.TASK_REGRESSION).model
    except InvalidArgument:
        reject()
    decisions, frame, outputs = asked(model, table)
    assert np.isfinite(decisions.explain(frame, outputs)[0][1]).all()
    assert drift.measure(decisions, [table.batch(model)]).row_count == len(x)
    with contextlib.suppress(FailedPrecondition):
        assert np.isfinite(decisions.intervals(frame, outputs, 0.9)).all()


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.data(), st.booleans(), st.sampled_from([-(2**31), -3, -1, 0, 1, 5, 2**31 - 1]))
def test_damaged_extras_are_refused_or_harmless(data, regression, value):
    model, table = (pricer(), prices(30, 1)[0]) if regression else (lender(optimize="f1").model, loans(30, 1))
    name = data.draw(st.sampled_from(sorted(name for name in model.extras if "ancestry" not in name)))
    old = model.extras[name]
    changed = model.extras[name].copy()
    changed.reshape(-1)[data.draw(st.integers(0, max(old.size - 1, 0))) :][:1] = value
    new = data.draw(st.sampled_from([changed, old[:-1], old[..., :-1], old[None], old.astype(bool)]))
    try:
        decisions, frame, outputs = asked(model.with_extras({name: new}), table)
    except InvalidArgument:
        return
    assert np.isfinite(decisions.explain(frame, outputs)[0][1]).all()
    assert not regression or np.isfinite(decisions.intervals(frame, outputs, 0.9)).all()
    assert drift.measure(decisions, [table.batch(model)]).row_count == 30
    assert all(found.message for found in decisions.profile.findings(frame))
