"""A search's table and plan, as each worker that runs its brackets holds them."""

from collections.abc import Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument, JobFailed, ResourceExhausted
from backprop.text import counted
from backpropd.config.limits import Limits
from backpropd.model import Tensors
from backpropd.model.checks import set_options
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.pipeline import row_record
from backpropd.training.plan.plan import TrainingPlan
from backpropd.training.plan.table import planned_table
from backpropd.training.review import Outcome, review
from backpropd.training.search.blend import blend
from backpropd.training.search.bracket import Bracket
from backpropd.training.spec import searching
from backpropd.training.spec.presets import changed
from backpropd.training.spec.resolve import resolve_spec
from backpropd.training.stage import one_blas_thread


class Search:
    def __init__(
        self,
        job: pb.Job,
        dataset: pb.Dataset,
        frame: Frame,
        limits: Limits,
        validation: tuple[pb.Dataset, Frame] | None = None,
        plan: TrainingPlan | None = None,
    ) -> None:
        """All its trials follow one plan: the given one, or else a new one. Raises InvalidArgument."""
        self._spec = job.spec
        self._requested_spec = job.requested_spec
        self._dataset = dataset
        self._limits = limits
        self._validation = validation[0] if validation else None
        table, self.plan = planned_table(job.spec, frame, validation[1] if validation else None, None, plan)
        self._setup = self.plan.setup(self.plan.candidates[0], job.spec, table)
        if not validation and not self._setup.candidate.folds:
            raise InvalidArgument("the table has too few rows to compare trials on", "dataset")

    def bracket(self, number: int, recorded: Sequence[pb.Trial], checkpoint: Tensors | None) -> Bracket:
        """`recorded` has what earlier attempts found of its trials."""
        by_number = {trial.number: trial for trial in recorded}
        score_name = "log_loss" if self._setup.examples.has_classes else "rmse"
        trials = []
        for own in searching.trial_numbers(self._spec, number):
            trial = pb.Trial(number=own, score_name=score_name)
            if own in by_number:
                trial.MergeFrom(by_number[own])
            else:
                trial.settings.CopyFrom(searching.settings_of(own, self._requested_spec, self._spec))
            trials.append(trial)
        return Bracket(trials, self._spec_of, self._setup, checkpoint)

    def finish(self, results: Sequence[Tensors], trials: int) -> tuple[Outcome, dict[int, float]]:
        """The model to publish, and the weight of each trial in it. Raises JobFailed."""
        if not results:
            raise JobFailed("no trial of the search gave a model; its trials say why")
        # The default may have been cut short before its forecast.
        complete = [tensors for tensors in results if "forecast.model.signature" in tensors] or results
        ordered = sorted(complete, key=lambda tensors: tensors["number"][0])
        with one_blas_thread():
            trained, weights = blend(ordered, self._setup)
            outcome = review(self._setup, trained.in_period, trained.forecast)
        numbers = [int(tensors["number"][0]) for tensors in ordered]
        shares = {number: float(weight) for number, weight in zip(numbers, weights, strict=True) if weight}

        if len(ordered) == 1:
            message = f"Only trial {numbers[0]} gave a model, so there was nothing to choose from."
        else:
            kept = ", ".join(f"trial {number} ({share:.0%})" for number, share in shares.items())
            message = f"After {counted(trials, 'trial')}, the model is made of {kept}."
            outcome.evaluation.method += (
                " Each part of the rows was answered by a blend that the others chose."
            )
        model = outcome.model.with_extras(row_record(self._setup, None))
        return Outcome(model, outcome.evaluation, [finding("search", message), *outcome.findings]), shares

    def _spec_of(self, trial: pb.Trial) -> pb.TrainingSpec:
        """Raises InvalidArgument or ResourceExhausted."""
        requested = searching.with_settings(self._requested_spec, trial.settings)
        resolved = resolve_spec(
            requested,
            self._dataset,
            self._limits,
            validation=self._validation,
            memory_rows=self._spec.memory_rows,
        )
        if resolved.memory_bytes > self._limits.job_memory_bytes > 0 and trial.number > 1:
            raise ResourceExhausted("these settings would need more memory than a job may have")
        planned = (
            self._setup.candidate.options.items()
            if resolved.spec.linear_path == self._spec.linear_path
            else ()
        )
        options = {name: value for name, value in planned if name not in set_options(trial.settings)}
        return changed(resolved.spec, **options, seed=self._spec.seed ^ (trial.number - 1) << 8)
