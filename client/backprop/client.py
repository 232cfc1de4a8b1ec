"""Client and AsyncClient: one set of operations, blocking or awaited."""

import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from datetime import timedelta
from typing import Any, ClassVar, Self, Unpack

from backprop import v1 as pb
from backprop.answer_table import AnswerTable
from backprop.calls.endpoint import AccessOptions, Endpoint
from backprop.calls.link import Link, Reply
from backprop.calls.micro_batching import MicroBatcher, PendingPrediction
from backprop.calls.modes import Awaiting, Blocking, Mode, Remote, iteration, operation
from backprop.calls.transport import AsyncTransport, BlockingTransport
from backprop.data.few_rows import fill_few_rows
from backprop.data.sources import Data, MemoryTable, OnProgress, Source, messages, source_of
from backprop.datasets import Dataset, Datasets
from backprop.errors import InvalidArgument, ResourceExhausted
from backprop.jobs import Job, Jobs
from backprop.keywords import (
    AnswerOptions,
    ColumnName,
    FileOptions,
    NetworkOptions,
    PredictOptions,
    RetrainOptions,
    TrainOptions,
)
from backprop.live import LiveNetwork
from backprop.log import Logs
from backprop.models import Models, get_version
from backprop.networks import Description, Trace
from backprop.options import (
    Layer,
    as_numbers,
    as_seconds,
    as_tags,
    build,
    check_names,
    read_options,
    training_spec,
)
from backprop.prediction import Explanation, Prediction
from backprop.projects import Projects
from backprop.resource import Name, Resource
from backprop.scoring import Rejects, ScoredTable, check_destinations, stream_predictions, write_answers
from backprop.submission import Tables, resubmit, submit
from backprop.views import Checkpoint, Comparison, Drift, Evaluation, Event, PruneResult


class BaseClient(Remote[Mode]):
    _transport: ClassVar[type[BlockingTransport | AsyncTransport]]

    def __init__(
        self, address: str | None = None, *, timeout: float | None = None, **access: Unpack[AccessOptions]
    ) -> None:
        """`address` defaults to BACKPROP_SERVER, then localhost:50051. Nothing connects until the first call.

        `timeout` is the deadline, in seconds, of a call and its retries. Without one it is 30, and longer
        for a server that says that it is starting.
        """
        endpoint = Endpoint(address, **access)
        super().__init__(Link(self._transport(endpoint), endpoint, timeout))
        self.address = endpoint.address
        self.datasets: Datasets[Mode] = Datasets(self._link)
        self.jobs: Jobs[Mode] = Jobs(self._link)
        self.log: Logs[Mode] = Logs(self._link)
        self.models: Models[Mode] = Models(self._link, self._compare)
        self.projects: Projects[Mode] = Projects(self._link)
        self._batcher = MicroBatcher(self._link)

    @operation
    async def train(
        self,
        data: Data,
        target: Any = None,
        *,
        model: Name,
        validation: Data = None,
        weight: Any = None,
        start_from: Name | Checkpoint | None = None,
        tags: Mapping[str, object] | None = None,
        separate: bool = False,
        on_progress: OnProgress | None = None,
        **options: Unpack[TrainOptions],
    ) -> Job[Mode]:
        """Upload `data`, unless it is a Dataset, and queue a job that publishes the next version of `model`.

        `target` and `weight` are columns, by name or position, or arrays of their values. `validation` is
        more data, or a pair (data, target values). `on_progress(done, total)` follows the upload, and
        `separate` is as for `datasets.upload`.
        """
        check_names(options, TrainOptions)
        job = build(
            pb.Job, model=model, start_from=start_from, tags=as_tags(tags), spec=training_spec(options)
        )
        tables = Tables(data, target, weight, validation, on_progress, separate)
        return Job(self._link, await submit(self._link, job, tables, options))

    @operation
    async def retrain(
        self,
        model: Name,
        data: Data = None,
        target: Any = None,
        *,
        validation: Data = None,
        weight: Any = None,
        start_from: Name | Checkpoint | None = None,
        tags: Mapping[str, object] | None = None,
        on_progress: OnProgress | None = None,
        **changes: Unpack[RetrainOptions],
    ) -> Job[Mode]:
        """Train the next version as this one was asked to be trained: on `data`, or else on the same table.

        Any argument of `train` is a change, and None changes nothing. `reset=["optimize"]` puts an option
        back to its default. Tags are not inherited.
        """
        check_names(changes, RetrainOptions)
        job = build(pb.Job, start_from=start_from, tags=as_tags(tags), spec=training_spec(changes))
        tables = Tables(data, target, weight, validation, on_progress)
        version = await get_version(self._link, model)
        return Job(self._link, await resubmit(self._link, version, job, tables, changes))

    @operation
    async def predict(
        self,
        model: Name,
        rows: Data,
        *,
        keep: Sequence[ColumnName] = (),
        rejects: Rejects | None = None,
        **options: Unpack[PredictOptions],
    ) -> Prediction:
        """Answer for any number of rows. `keep` names columns of a file to return beside the answers.

        With `rejects`, a file or a list, rows that cannot be read go there, and the rest are answered.
        """
        if rejects is not None:
            check_destinations(rows, rejects=rejects)
            parts = stream_predictions(self._link, model, source_of(rows), keep, None, rejects, options)
            return Prediction.joined([part async for part in parts])
        return await self._predict(model, rows, keep, options)

    @operation
    async def explain(self, model: Name, rows: Data, **options: Unpack[FileOptions]) -> Explanation:
        """How far each column's value moved each row's answer. `predict(explain=True)` gives both."""
        answer = await self._predict(model, rows, (), {**options, "explain": True})
        assert answer.explanation is not None
        return answer.explanation

    async def _predict(
        self, model: Name, rows: Data, keep: Sequence[ColumnName], options: Mapping[str, Any]
    ) -> Prediction:
        pending = PendingPrediction()
        request = pending.request
        source = None
        fits = not keep and (not options or options.keys() <= AnswerOptions.__annotations__.keys())
        if fits and not fill_few_rows(request.rows, rows):
            source = source_of(rows)
            whole = source.whole() if isinstance(source, MemoryTable) else None
            if whole is None:
                fits = False
            else:
                request.rows.CopyFrom(whole)
        if fits:
            request.model = str(model)
            if options:
                request.MergeFrom(build(pb.PredictRequest, **options))
            try:
                return Prediction([await self._batcher.predict(pending)])
            except ResourceExhausted as refusal:
                if refusal.field != "message_bytes":  # With very many classes, the reply needs a stream.
                    raise
        parts = stream_predictions(self._link, model, source or source_of(rows), keep, None, None, options)
        return Prediction.joined([part async for part in parts])

    @iteration
    async def predict_stream(
        self,
        model: Name,
        rows: Data,
        *,
        keep: Sequence[ColumnName] = (),
        rejects: Rejects | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[PredictOptions],
    ) -> AsyncGenerator[Prediction, None]:
        """As `predict`, but in parts and in bounded memory. One version answers throughout."""
        check_destinations(rows, rejects=rejects)
        parts = stream_predictions(self._link, model, source_of(rows), keep, on_progress, rejects, options)
        async with aclosing(parts):
            async for part in parts:
                yield part

    @operation
    async def predict_to_file(
        self,
        model: Name,
        rows: Data,
        output: str | os.PathLike[str],
        *,
        keep: Sequence[ColumnName] = (),
        probabilities: bool = False,
        reasons: int = 0,
        rejects: Rejects | None = None,
        on_progress: OnProgress | None = None,
        on_rows: OnProgress | None = None,
        **options: Unpack[PredictOptions],
    ) -> ScoredTable:
        """Write the answers to a .csv or .parquet file, which appears whole or not at all.

        `reasons` adds that many for each row. `on_rows(done, total)` follows the rows as they are answered.
        """
        check_destinations(rows, output=output, rejects=rejects)
        table = AnswerTable(
            probabilities=probabilities, reasons=reasons, numbered=rejects is not None, versioned=True
        )
        asked = {**options, "explain": bool(reasons)}
        parts = stream_predictions(self._link, model, source_of(rows), keep, on_progress, rejects, asked)
        return await write_answers(self._link, parts, table, output, on_rows)

    @operation
    async def evaluate(
        self,
        model: Name,
        data: Data,
        target: Any = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[FileOptions],
    ) -> Evaluation:
        """Score a version on labelled data or a Dataset. `target` has the true values, if `data` has none."""
        source = _table_of(data)
        first = build(pb.EvaluateRequest, model=await self._add_targets(source, target, model))
        return Evaluation(await self._send_table(first, source, pb.Evaluation, on_progress, options))

    @operation
    async def compare(
        self,
        models: Sequence[Name],
        data: Data,
        target: Any = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[FileOptions],
    ) -> Comparison:
        """Score versions on the same labelled data or Dataset, and say which differ by more than noise."""
        return await self._compare(models, data, target, on_progress, options)

    async def _compare(
        self,
        models: Sequence[Name],
        data: Data,
        target: Any,
        on_progress: OnProgress | None,
        options: Mapping[str, Any],
    ) -> Comparison:
        source = _table_of(data)
        first = build(pb.CompareRequest, models=models)
        if first.models:
            first.models[0] = str(await self._add_targets(source, target, first.models[0]))
        return Comparison(await self._send_table(first, source, pb.Comparison, on_progress, options))

    @operation
    async def drift(
        self,
        model: Name,
        data: Data = None,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[FileOptions],
    ) -> Drift:
        """How far `data`, or without any the version's recent calls, lies from its training table."""
        first = build(pb.MeasureDriftRequest, model=model, recent=data is None)
        if data is None:
            return Drift(await self._link.send(type(first), lambda: iter([first]), pb.Drift, True))
        return Drift(await self._send_table(first, _table_of(data), pb.Drift, on_progress, options))

    async def _add_targets(self, source: Source | Dataset[Any], target: Any, model: Name) -> Name:
        """Put `target`, if any, under the names that the version expects. Returns the version to ask."""
        if target is None:
            return model
        if isinstance(source, Dataset):
            raise InvalidArgument("a dataset holds its own targets", "target")
        if not isinstance(source, MemoryTable) or isinstance(target, str):
            raise InvalidArgument("the model knows its target's name; `target` is for an array", "target")
        version = await get_version(self._link, model)
        source.add_targets(target, [field.name for field in version.signature.targets])
        return version.name

    async def _send_table(
        self,
        first: Any,
        source: Source | Dataset[Any],
        reply: type[Reply],
        on_progress: OnProgress | None,
        options: Mapping[str, Any],
    ) -> Reply:
        check_names(options, FileOptions)
        first.options.CopyFrom(read_options(options))
        if isinstance(source, Dataset):
            first.dataset = source.name
            return await self._link.send(type(first), lambda: iter([first]), reply, True)
        return await self._link.send(
            type(first), lambda: messages(first, source, on_progress), reply, source.is_repeatable
        )

    @operation
    async def describe(self, model: Name, *, neurons: bool = False, member: int = 0) -> Description:
        """A version's layers; with `neurons`, also the weights and biases of one `member` of its ensemble."""
        request = build(pb.DescribeVersionRequest, name=model, neurons=neurons, member=member)
        return Description(await self._link.call(request, pb.Description))

    @operation
    async def trace(
        self,
        layers: Sequence[Layer] | Name,
        inputs: Data,
        targets: Any = None,
        *,
        loss: str | None = None,
        learning_rate: float | None = None,
        check: bool = False,
        member: int = 0,
    ) -> Trace:
        """Every intermediate value of one step on one sample, for given layers or a stored model.

        For a model, `inputs` may be one labelled row, with no `targets`. `check` adds numerical gradients.
        Nothing is changed.
        """
        is_stored = isinstance(layers, str | Resource)
        given: dict[str, Any] = {"model" if is_stored else "layers": layers}
        if is_stored and targets is None:
            if (table := MemoryTable(inputs)).size != 1:
                raise InvalidArgument(f"a trace takes one row, not {table.size}", "inputs")
            given["row"] = table.whole()
        else:
            given["sample"] = pb.Sample(
                inputs=as_numbers(inputs, "inputs").ravel().tolist(),
                targets=as_numbers(() if targets is None else targets, "targets").ravel().tolist(),
            )
        request = build(
            pb.TraceStepRequest, **given, loss=loss, learning_rate=learning_rate, check=check, member=member
        )
        return Trace(await self._link.call(request, pb.Trace))

    def learn(
        self,
        model: Name,
        *,
        inputs: int | None = None,
        outputs: int | None = None,
        start_from: Name | None = None,
        **options: Unpack[NetworkOptions],
    ) -> LiveNetwork[Mode]:
        """A live network for a `with` block, new or from a version. It publishes versions of `model`."""
        check_names(options, NetworkOptions)
        spec = training_spec(options)
        start = build(
            pb.StartLearning, model=model, inputs=inputs, outputs=outputs, start_from=start_from, spec=spec
        )
        return LiveNetwork(self._link, start)

    @operation
    async def events(self, model: Name | None = None, *, limit: int | None = None) -> list[Event]:
        """The project's audit log, newest first: all of it, or the events of one model and its jobs."""
        found = await self._link.pages(build(pb.ListEventsRequest, model=model), "events", limit)
        return [Event(event) for event in found]

    @operation
    async def prune(
        self,
        older_than: float | str | timedelta = "90d",
        dry_run: bool = False,
        *,
        only: Sequence[Name] | None = None,
    ) -> PruneResult:
        """Delete the project's old versions, jobs and datasets that nothing needs, or say which those are.

        `older_than` is seconds, or a text such as "30d". `only` limits it to the `names` of a dry run.
        """
        request = build(
            pb.PruneRequest, older_than=as_seconds(older_than, "older_than"), dry_run=dry_run, only=only
        )
        whole = pb.PruneResponse()
        if only is None or request.only:
            async for part in self._link.stream(type(request), lambda: iter([request]), pb.PruneResponse):
                part.size_bytes += whole.size_bytes
                whole.MergeFrom(part)
        return PruneResult(whole)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address!r})"


def _table_of(data: Data) -> Source | Dataset[Any]:
    return data if isinstance(data, Dataset) else source_of(data)


class Client(BaseClient[Blocking]):
    """A connection to a server. Threads may share one."""

    _transport = BlockingTransport

    def close(self) -> None:
        self._link.transport.run(self._link.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(BaseClient[Awaiting]):
    """Client for one asyncio loop: await its calls."""

    _transport = AsyncTransport

    async def close(self) -> None:
        await self._link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
