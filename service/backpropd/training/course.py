"""Which stages a job has, and which of their models and scores it ends with."""

from collections.abc import Generator

from backprop import v1 as pb
from backpropd.model import Model
from backpropd.tables.frame import Frame
from backpropd.training import splits
from backpropd.training.examples import prepare
from backpropd.training.fit import FitPlan
from backpropd.training.review import Outcome, review
from backpropd.training.stage import Fitted, StagePlan


def course(
    spec: pb.TrainingSpec, frame: Frame, validation: Frame | None, source: Model | None
) -> Generator[StagePlan, Fitted | None, Outcome]:
    """Yields each stage, and is sent its result: after the first stage None, if time has run out."""
    examples = prepare(spec, frame, validation, source)
    held_out = splits.in_turns(examples, spec, spec.members) or [splits.whole(examples)]
    fitted = yield StagePlan(examples, [FitPlan(spec, held_out, source)])
    assert fitted
    return review(fitted, examples)
