"""Reads a job's table together with its plan, which says what is held of one that is too large for memory."""

from dataclasses import replace

from backprop import v1 as pb
from backpropd.model import Model
from backpropd.model.encoders import out_of_fold
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.examples import Examples, prepare
from backpropd.training.plan.hold_out import HoldOut, choose_hold_out
from backpropd.training.plan.plan import TrainingPlan
from backpropd.training.plan.resolve import plan_for
from backpropd.training.rest import Sample
from backpropd.training.sampling import spread_sample, validation_sample, with_latest_rows
from backpropd.training.stage import one_blas_thread


def planned_table(
    spec: pb.TrainingSpec,
    frame: Frame,
    validation: Frame | None,
    source: Model | None,
    plan: TrainingPlan | None,
) -> tuple[Examples, TrainingPlan]:
    """Without a plan, it makes one. Raises InvalidArgument."""
    scored = validation_sample(spec, validation) if validation else None
    if plan:
        return prepare(spec, frame, scored, source, plan.sample), plan

    def read(sample: Sample | None) -> tuple[Examples, HoldOut]:
        table = prepare(spec, frame, scored, source, sample)
        stored = table.rest.in_memory.stored if table.rest else frame
        return table, choose_hold_out(spec, table, stored, fixed_inputs=bool(source or spec.layers))

    with one_blas_thread():
        spread = spread_sample(spec, frame)
        table, hold_out = read(spread)
        if table.rest and (timeline := hold_out.timeline) and hold_out.may_have_series:
            # Only whole periods show whether the rows are series.
            sample = with_latest_rows(spec, table.rest, timeline.field.name, timeline.times[timeline.rows])
            del table, hold_out, timeline
            table, hold_out = read(sample)
            if not hold_out.series:
                del table, hold_out
                table, hold_out = read(spread)
        plan = plan_for(spec, table, hold_out, source)

    findings = _sample_findings(plan.sample, frame) if plan.sample else []
    if validation and scored and scored is not validation:
        message = f"Scored on {scored.row_count:,} of the validation table's {validation.row_count:,} rows."
        findings.append(finding("larger_than_memory", message))
    return table, replace(plan, findings=findings + plan.findings)


def _sample_findings(sample: Sample, table: Frame) -> list[pb.Finding]:
    message = (
        f"The table's {table.row_count:,} rows do not fit in the job's memory, so the networks read them in "
        "blocks. The plan, the scores and the counts in other findings come from a sample of "
        f"{len(sample.rows):,}."
    )
    if sample.history is not None:
        message += f" The history of series is that of the latest {len(sample.history):,} rows."
    if sample.history is not None or len(sample.rows) < out_of_fold.MAX_ROWS:
        message += " With a higher --max-job-memory-bytes, the model may be more accurate."
    return [finding("larger_than_memory", message)]
