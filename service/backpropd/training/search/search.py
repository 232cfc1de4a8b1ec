"""A search's table, as each worker that runs its brackets holds it."""

from collections.abc import Sequence

from backprop import v1 as pb
from backprop.errors import InvalidArgument, JobFailed, ResourceExhausted
from backprop.text import counted
from backpropd.config.limits import Limits
from backpropd.model import Tensors
from backpropd.model.wording import finding
from backpropd.tables.frame import Frame
from backpropd.training.examples import prepare
from backpropd.training.holdout.plan import HoldOut
from backpropd.training.review import Outcome, review
from backpropd.training.search.blend import blend
from backpropd.training.search.bracket import Bracket
from backpropd.training.spec import searching
from backpropd.training.spec.planning import plan
from backpropd.training.spec.presets import changed
from backpropd.training.stage import one_blas_thread


class Search:
    def __init__(
        self,
        job: pb.Job,
        dataset: pb.Dataset,
        frame: Frame,
        limits: Limits,
        validation: tuple[pb.Dataset, Frame] | None = None,
    ) -> None:
        """Raises InvalidArgument."""
        self._spec, self._asked, self._dataset, self._limits = job.spec, job.requested_spec, dataset, limits
        self._validation = validation[0] if validation else None
        held_out = validation[1] if validation else None
        self._hold_out = HoldOut.choose(job.spec, prepare(job.spec, frame, held_out, None), frame, None)
        if not validation and not self._hold_out.splits:
            raise InvalidArgument("the table has too few rows to compare trials on", "dataset")

    def bracket(self, number: int, ended: Sequence[pb.Trial], checkpoint: Tensors | None) -> Bracket:
        """`ended` has what was recorded of its trials before."""
        recorded = {trial.number: trial for trial in ended}
        score_name = "rmse" if self._spec.task == pb.TASK_REGRESSION else "log_loss"
        trials = []
        for own in searching.trial_numbers(self._spec, number):
            trials.append(pb.Trial(number=own, score_name=score_name))
            trials[-1].MergeFrom(
                recorded.get(own) or pb.Trial(settings=searching.settings_of(own, self._asked, self._spec))
            )
        return Bracket(trials, self._complete, self._hold_out, checkpoint)

    def finish(self, results: Sequence[Tensors], trials: int) -> tuple[Outcome, dict[int, float]]:
        """The model to publish, and the weight of each trial in it. Raises JobFailed."""
        if not results:
            raise JobFailed("no trial of the search gave a model; its trials say why")
        # The default may have been cut short before its forecast.
        whole = [tensors for tensors in results if "ahead.signature" in tensors] or results
        ordered = sorted(whole, key=lambda tensors: tensors["number"][0])
        with one_blas_thread():
            trained, weights = blend(ordered, self._hold_out)
            outcome = review(trained.fitted, self._hold_out, trained.ahead)
        shares = {int(t["number"][0]): float(w) for t, w in zip(ordered, weights, strict=True) if w}
        if len(ordered) > 1:
            outcome.evaluation.method += (
                " Each part of the rows was answered by a blend that the others chose."
            )
        kept = ", ".join(f"trial {number} ({share:.0%})" for number, share in shares.items())
        message = f"After {counted(trials, 'trial')}, the model is made of {kept}."
        if len(ordered) == 1:
            message = f"Only trial {next(iter(shares))} gave a model, so there was nothing to choose from."
        return outcome._replace(findings=[finding("search", message), *outcome.findings]), shares

    def _complete(self, trial: pb.Trial) -> pb.TrainingSpec:
        """Raises InvalidArgument or ResourceExhausted."""
        asked = searching.with_settings(self._asked, trial.settings)
        planned = plan(asked, self._dataset, self._limits, validation=self._validation)
        if planned.memory_bytes > self._limits.job_memory_bytes > 0 and trial.number > 1:
            raise ResourceExhausted("these settings would need more memory than a job may have")
        return changed(planned.spec, seed=self._spec.seed ^ (trial.number - 1) << 8)
