"""BatchPredict. Each request gets what it would have got alone, but those that are alike share the work."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument, ResourceExhausted
from backprop.wire import Cells, decode_records, decode_rows
from backpropd.api.answers import encode_answer
from backpropd.api.grpc.status import status_message
from backpropd.config.limits import flag_of
from backpropd.core.answers import Answer, asks_of, row_bytes
from backpropd.core.cache import Loaded
from backpropd.core.predictions import BRIEF_BYTES
from backpropd.core.service import Service

_MOST_REQUESTS = 4096
_RESULT_BYTES = 256  # for each target, beside its numbers and classes

_Alike = dict[int, Any]  # for each request's index, its matrix's bytes or its one record


def wants_readable(request: pb.PredictRequest) -> bool:
    rows = request.rows
    return request.readable or bool(rows.records or rows.samples)


def result_of(error: BackpropError) -> pb.PredictResult:
    return pb.PredictResult(
        code=error.code, message=status_message(error), field=error.field, remedies=error.remedies
    )


class BatchCall:
    def __init__(self, service: Service, requests: Sequence[pb.PredictRequest]) -> None:
        if (count := len(requests)) > _MOST_REQUESTS:
            raise InvalidArgument(f"a batch takes {_MOST_REQUESTS:,} requests, not {count:,}", "requests")
        self._predictions, self._limits = service.predictions, service.limits
        self._requests = requests[:]
        self._response = pb.BatchPredictResponse()
        add = self._response.results.add
        self._results = [add() for _ in self._requests]
        self._room = self._limits.message_bytes - count * _RESULT_BYTES
        self._has_answers = False

    async def answer(self) -> pb.BatchPredictResponse:
        by_model: defaultdict[str, list[_Alike]] = defaultdict(list)
        for group in _grouped(self._requests):
            by_model[self._requests[next(iter(group))].model].append(group)
        for model, groups in by_model.items():
            try:
                source = await self._predictions.load(model)
            except BackpropError as error:
                self._refuse([index for group in groups for index in group], error)
                continue
            if apart := [i for group in groups if not await self._together(source, group) for i in group]:
                await self._apart(source, apart)
        return self._response

    async def _together(self, source: Loaded, group: _Alike) -> bool:
        """Answer as for one table. Gives up on a fault or a finding, which only its own request may see."""
        first = self._requests[next(iter(group))]
        if len(group) == 1 or wants_readable(first):
            return False
        try:
            asks = asks_of(first)
            matrix, columns, _, ordered = decode_rows(first.rows)
            fixed_bytes = sum(_RESULT_BYTES + len(target.classes_json.encode()) for target in source.targets)
            rows = 1 if matrix is None else len(matrix)
            if (
                columns
                or asks.explain
                or len(group) * (rows * row_bytes(source, asks) + fixed_bytes) > self._room
            ):
                return False
            if matrix is None:
                cells = Cells(records=list(group.values()), ordered=ordered)
            else:
                cells = Cells(
                    np.frombuffer(b"".join(group.values()), matrix.dtype).reshape(-1, matrix.shape[1])
                )
            whole = await self._predictions.predict(source, cells, _encode_if_clean, asks)
        except (BackpropError, RecursionError):
            return False
        parts = [self._results[index].prediction for index in group]
        _deal_out(whole, parts)
        self._room -= len(parts) * parts[0].ByteSize()
        self._has_answers = True
        return True

    async def _apart(self, source: Loaded, indexes: Sequence[int]) -> None:
        accepted, requests = [], []
        for index in indexes:
            try:
                requests.append((self._requests[index].rows, asks_of(self._requests[index])))
                accepted.append(index)
            except BackpropError as error:
                self._refuse([index], error)
        unanswered = dict(enumerate(accepted))

        def settle(place: int, outcome: Answer | BackpropError) -> bool:
            index = accepted[place]
            if isinstance(outcome, BackpropError):
                self._refuse([index], outcome)
            else:
                prediction = encode_answer(outcome, wants_readable(self._requests[index]))
                self._room -= prediction.ByteSize()
                if self._room < 0 and self._has_answers:
                    return False
                self._results[index].prediction.CopyFrom(prediction)
                self._has_answers = True
            del unanswered[place]
            return True

        if self._room >= 0 or not self._has_answers:
            await self._predictions.predict_each(source, requests, settle)
        if unanswered:
            problem = f"the batch's reply is full ({flag_of('message_bytes')}); send this request again"
            self._refuse(unanswered.values(), ResourceExhausted(problem, "requests"))

    def _refuse(self, indexes: Iterable[int], error: BackpropError) -> None:
        refusal = result_of(error)
        for index in indexes:
            self._results[index].CopyFrom(refusal)


def _encode_if_clean(answer: Answer) -> pb.Prediction:
    if answer.findings:
        raise InvalidArgument("each request needs findings of its own")
    return encode_answer(answer)


def _grouped(requests: Sequence[pb.PredictRequest]) -> list[_Alike]:
    """Requests are alike if they differ only in their matrix's elements, or in their one record's values."""
    groups: defaultdict[Hashable, _Alike] = defaultdict(dict)
    text_bytes = 0
    for index, request in enumerate(requests):
        rows = request.rows
        if (text := rows.records_json) and (text_bytes := text_bytes + len(text)) <= BRIEF_BYTES:
            rows.records_json = b""
            record = _lone_record(text)
            groups[(request.SerializeToString(), *record) if record else index][index] = record
            rows.records_json = text
        elif data := (matrix := rows.matrix).data:
            matrix.data = b""
            groups[request.SerializeToString(), len(data)][index] = data
            matrix.data = data
        else:
            groups[index][index] = None
    return list(groups.values())


def _lone_record(text: bytes) -> dict[str, Any] | None:
    try:
        records = decode_records(text)
    except InvalidArgument:
        return None
    return records[0] if len(records) == 1 else None


def _deal_out(whole: pb.Prediction, parts: Sequence[pb.Prediction]) -> None:
    """Give each part an equal run of the rows. `whole` is the stencil, as a copy costs less than a build."""
    tensors = [
        tensor
        for target in whole.targets
        for tensor in (target.values, target.probabilities, target.lower, target.upper)
    ]
    cuts = [(tensor, data, len(data) // len(parts)) for tensor in tensors if (data := tensor.data)]
    for tensor, _, _ in cuts:
        tensor.shape[0] //= len(parts)
    for place, part in enumerate(parts):
        for tensor, data, size in cuts:
            tensor.data = data[place * size : (place + 1) * size]
        part.CopyFrom(whole)
