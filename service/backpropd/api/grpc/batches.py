"""BatchPredict. Each request gets what it would have got alone, but similar requests share the work."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument, ResourceExhausted
from backprop.wire import Cells, decode_records, decode_rows
from backpropd.api.answers import encode_answer
from backpropd.api.grpc.status import status_message
from backpropd.config.limits import flag_of
from backpropd.core.answers import Answer, PredictionOptions, requested_options, row_bytes
from backpropd.core.cache import LoadedVersion
from backpropd.core.context import RequestContext
from backpropd.core.decoding import BRIEF_BYTES
from backpropd.core.predictions import PredictionService
from backpropd.store.models.versions import ResolvedVersion

_MAX_REQUESTS = 4096
_RESULT_BYTES = 256  # for each target, beside its numbers and classes

_Group = dict[int, Any]  # similar requests: for each one's index, its matrix's bytes or its one record


def wants_readable(request: pb.PredictRequest) -> bool:
    rows = request.rows
    return request.readable or bool(rows.records or rows.samples)


def result_of(error: BackpropError) -> pb.PredictResult:
    return pb.PredictResult(
        code=error.code, message=status_message(error), field=error.field, remedies=error.remedies
    )


class _ReplyIsFull(Exception):
    pass


class BatchCall:
    def __init__(
        self, call: RequestContext, predictions: PredictionService, requests: Sequence[pb.PredictRequest]
    ) -> None:
        count = len(requests)
        if count > _MAX_REQUESTS:
            raise InvalidArgument(f"a batch takes {_MAX_REQUESTS:,} requests, not {count:,}", "requests")
        self._call = call
        self._predictions = predictions
        self._requests = requests[:]
        self._response = pb.BatchPredictResponse()
        add_result = self._response.results.add
        self._results = [add_result() for _ in self._requests]
        self._free_bytes = call.limits.message_bytes - count * _RESULT_BYTES
        self._has_answers = False

    async def answer(self) -> pb.BatchPredictResponse:
        by_model: defaultdict[str, list[_Group]] = defaultdict(list)
        for group in _grouped(self._requests):
            by_model[self._first_of(group).model].append(group)
        for model, groups in by_model.items():
            requests = {index: self._requests[index] for group in groups for index in group}
            try:
                chosen = await self._predictions.chooser.choose_each(self._call, model, requests)
            except BackpropError as error:
                self._refuse(requests, error)
                continue
            for version, indexes in chosen.items():
                await self._answer_by(version, groups if len(chosen) == 1 else _only(groups, indexes))
        return self._response

    async def _answer_by(self, version: ResolvedVersion, groups: Sequence[_Group]) -> None:
        try:
            loaded = await self._predictions.chooser.load(self._call, version)
        except BackpropError as error:
            self._refuse([index for group in groups for index in group], error)
            return
        remaining: list[int] = []
        for group in groups:
            if not await self._answer_as_one_table(loaded, group):
                remaining.extend(group)
        if remaining:
            await self._answer_each(loaded, remaining)

    def _first_of(self, group: _Group) -> pb.PredictRequest:
        return self._requests[next(iter(group))]

    async def _answer_as_one_table(self, loaded: LoadedVersion, group: _Group) -> bool:
        """Returns False on any error or finding, since only the request that caused it may see that."""
        first = self._first_of(group)
        if len(group) == 1 or wants_readable(first):
            return False
        try:
            options = requested_options(first)
            matrix, columns, _, ordered = decode_rows(first.rows)
            rows = 1 if matrix is None else len(matrix)
            result_bytes = rows * row_bytes(loaded, options)
            result_bytes += sum(
                _RESULT_BYTES + len(target.classes_json.encode()) for target in loaded.targets
            )
            if columns or options.explain or len(group) * result_bytes > self._free_bytes:
                return False
            if matrix is None:
                cells = Cells(records=list(group.values()), ordered=ordered)
            else:
                numbers = np.frombuffer(b"".join(group.values()), matrix.dtype)
                cells = Cells(numbers.reshape(-1, matrix.shape[1]))
            whole = await self._predictions.predict(
                self._call, loaded, cells, _encode_without_findings, options
            )
        except (BackpropError, RecursionError):
            return False
        parts = [self._results[index].prediction for index in group]
        _split_evenly(whole, parts)
        self._free_bytes -= len(parts) * parts[0].ByteSize()
        self._has_answers = True
        return True

    async def _answer_each(self, loaded: LoadedVersion, indexes: Sequence[int]) -> None:
        unanswered: dict[int, int] = {}  # from a place in `requests` to an index in the batch
        requests: list[tuple[pb.Rows, PredictionOptions]] = []
        for index in indexes:
            try:
                options = requested_options(self._requests[index])
            except BackpropError as error:
                self._refuse([index], error)
            else:
                unanswered[len(requests)] = index
                requests.append((self._requests[index].rows, options))

        def encode(place: int, answer: Answer) -> None:
            self._add_answer(unanswered[place], answer)
            del unanswered[place]

        def refuse(place: int, error: BackpropError) -> None:
            self._refuse([unanswered.pop(place)], error)

        if not self._is_full():
            with suppress(_ReplyIsFull):
                await self._predictions.predict_each(self._call, loaded, requests, encode, refuse)
        if unanswered:
            problem = f"the batch's reply is full ({flag_of('message_bytes')}); send this request again"
            self._refuse(unanswered.values(), ResourceExhausted(problem, "requests"))

    def _add_answer(self, index: int, answer: Answer) -> None:
        prediction = encode_answer(answer, wants_readable(self._requests[index]))
        self._free_bytes -= prediction.ByteSize()
        if self._is_full():
            raise _ReplyIsFull
        self._results[index].prediction.CopyFrom(prediction)
        self._has_answers = True

    def _is_full(self) -> bool:
        """The first answer always fits, so that a caller who sends the rest again makes progress."""
        return self._free_bytes < 0 and self._has_answers

    def _refuse(self, indexes: Iterable[int], error: BackpropError) -> None:
        refusal = result_of(error)
        for index in indexes:
            self._results[index].CopyFrom(refusal)


def _encode_without_findings(answer: Answer) -> pb.Prediction:
    if answer.findings:
        raise InvalidArgument("each request needs findings of its own")
    return encode_answer(answer)


def _grouped(requests: Sequence[pb.PredictRequest]) -> list[_Group]:
    """Requests are similar if they differ only in their matrix's elements, or in their one record's values.

    A request's key is its own bytes, serialized while that content is taken out.
    """
    groups: defaultdict[Hashable, _Group] = defaultdict(dict)
    text_bytes = 0
    for index, request in enumerate(requests):
        rows = request.rows
        text = rows.records_json
        text_bytes += len(text)
        if text and text_bytes <= BRIEF_BYTES and (record := _single_record(text)):
            rows.records_json = b""
            groups[request.SerializeToString(), *record][index] = record
            rows.records_json = text
        elif data := (matrix := rows.matrix).data:
            matrix.data = b""
            groups[request.SerializeToString(), len(data)][index] = data
            matrix.data = data
        else:
            groups[index][index] = None
    return list(groups.values())


def _only(groups: Sequence[_Group], indexes: set[int]) -> list[_Group]:
    kept = ({index: content for index, content in group.items() if index in indexes} for group in groups)
    return [group for group in kept if group]


def _single_record(text: bytes) -> dict[str, Any] | None:
    try:
        records = decode_records(text)
    except InvalidArgument:
        return None
    return records[0] if len(records) == 1 else None


def _split_evenly(whole: pb.Prediction, parts: Sequence[pb.Prediction]) -> None:
    """Give each part an equal share of the rows. `whole` becomes a template, since copying is quickest."""
    tensors = [
        tensor
        for target in whole.targets
        for tensor in (target.values, target.probabilities, target.lower, target.upper)
    ]
    filled = [(tensor, data, len(data) // len(parts)) for tensor in tensors if (data := tensor.data)]
    for tensor, _, _ in filled:
        tensor.shape[0] //= len(parts)
    for place, part in enumerate(parts):
        for tensor, data, size in filled:
            tensor.data = data[place * size : (place + 1) * size]
        part.CopyFrom(whole)
