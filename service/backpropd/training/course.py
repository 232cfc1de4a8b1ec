"""Which stages a job has, and which of their models and scores it ends with."""

import math
from collections.abc import Generator

from backprop import v1 as pb
from backpropd.model import Model
from backpropd.tables.frame import Frame
from backpropd.training import splits
from backpropd.training.examples import Examples, prepare
from backpropd.training.fit import FitPlan
from backpropd.training.review import Outcome, review
from backpropd.training.spec.presets import changed
from backpropd.training.stage import Fitted, StagePlan


def course(
    spec: pb.TrainingSpec, frame: Frame, validation: Frame | None, source: Model | None
) -> Generator[StagePlan, Fitted | None, Outcome]:
    """Yields each stage, and is sent its result: after the first stage None, if time has run out."""
    examples = prepare(spec, frame, validation, source)
    fitted = yield StagePlan(examples, _fits(spec, examples, source))
    assert fitted
    return review(fitted, examples)


def _fits(spec: pb.TrainingSpec, examples: Examples, source: Model | None) -> list[FitPlan]:
    """The fit to publish, and then any that only score it. Each has an encoding of its own."""
    everything = [splits.whole(examples)]
    if not spec.HasField("refit"):  # stored by 0.1.0, whose members each held out rows of their own
        return [FitPlan(spec, splits.in_turns(examples, spec, spec.members) or everything, source)]
    if not spec.refit:
        return [FitPlan(spec, splits.in_turns(examples, spec, 1) or everything, source)]
    held_out = splits.in_turns(examples, spec, splits.turns_needed(examples, spec))
    members = math.ceil(spec.members / (2 * len(held_out) or 1))
    judges = [
        FitPlan(changed(spec, members=members, seed=spec.seed ^ turn), [split], source)
        for turn, split in enumerate(held_out, 1)
    ]
    return [FitPlan(spec, everything, source), *judges]
