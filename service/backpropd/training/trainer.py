"""Trains one job by its plan, which travels in its checkpoints."""

import math
from functools import cached_property

from backprop import v1 as pb
from backpropd.model import Model, Tensors
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.pipeline import job_stages
from backpropd.training.plan.file import plan_tensors, read_plan
from backpropd.training.plan.table import planned_table
from backpropd.training.review import Outcome
from backpropd.training.stage_runner import StageRunner

STARTED_AGAIN = finding(
    "started_again",
    "The job's saved state has no training plan that this release can follow, so it started again from the "
    "beginning.",
)


class Trainer(StageRunner[Outcome]):
    """For a spec that `resolve_spec` has completed."""

    def __init__(
        self,
        spec: pb.TrainingSpec,
        frame: Frame,
        *,
        threads: int,
        validation: Frame | None = None,
        source: Model | None = None,
        checkpoint: Tensors | None = None,
    ) -> None:
        plan = read_plan(checkpoint) if checkpoint else None
        self.started_again = bool(checkpoint) and plan is None
        if plan is None:
            checkpoint = None
        table, plan = planned_table(spec, frame, validation, source, plan)
        self._training_plan = plan
        super().__init__(job_stages(plan, spec, table, source), checkpoint, spec.time_limit or math.inf)
        self.use_threads(threads)

    def checkpoint(self) -> Tensors:
        return super().checkpoint() | self._plan_tensors

    def finish(self) -> Outcome:
        """The model to publish, with its evaluation."""
        findings = []
        if self.done and self._outcome is None:
            message = (
                f"The time limit of {self._time_limit:g} s stopped training after {self._share_done:.0%} of "
                "its steps. This is the best model so far."
            )
            findings.append(finding("time_limit", message))
        outcome = super().finish()
        return outcome._replace(findings=findings + outcome.findings)

    @cached_property
    def _plan_tensors(self) -> Tensors:
        return plan_tensors(self._training_plan)
