"""BatchPredict. Each request gets what it would have got alone, but those that are alike share the work."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from backprop import v1 as pb
from backprop.errors import BackpropError, InvalidArgument
from backprop.wire import Cells, decode_records, decode_rows
from backpropd.api.grpc.answers import encode_answer, wants_readable
from backpropd.api.grpc.gate import shortened
from backpropd.core.cache import Loaded
from backpropd.core.predictions import Answer, Predictions

_MOST_REQUESTS = 4096

_Alike = dict[int, Any]  # for each request's index, its matrix's bytes or its one record


class Batch:
    def __init__(self, predictions: Predictions, batch: pb.BatchPredictRequest) -> None:
        if (count := len(batch.requests)) > _MOST_REQUESTS:
            raise InvalidArgument(f"a batch takes {_MOST_REQUESTS:,} requests, not {count:,}", "requests")
        self._predictions = predictions
        self._requests = batch.requests[:]
        self._response = pb.BatchPredictResponse()
        add = self._response.results.add
        self._results = [add() for _ in self._requests]

    async def answer(self) -> pb.BatchPredictResponse:
        by_model: defaultdict[str, list[_Alike]] = defaultdict(list)
        for group in _grouped(self._requests):
            by_model[self._requests[next(iter(group))].model].append(group)
        for model, groups in by_model.items():
            try:
                source = await self._predictions.load(model)
                apart = [i for group in groups if not await self._together(source, group) for i in group]
                if apart:
                    await self._apart(source, apart)
            except BackpropError as error:
                for group in groups:
                    for index in group:
                        self._settle(index, error)
        return self._response

    async def _together(self, source: Loaded, group: _Alike) -> bool:
        """Answer as for one table. Gives up on a fault or a finding, which only its own request may see."""
        first = self._requests[next(iter(group))]
        if len(group) == 1 or wants_readable(first):
            return False
        try:
            matrix, columns, _ = decode_rows(first.rows)
            if matrix is None:
                cells = Cells(records=list(group.values()))
            elif columns:
                return False
            else:
                cells = Cells(
                    np.frombuffer(b"".join(group.values()), matrix.dtype).reshape(-1, matrix.shape[1])
                )
            whole = await self._predictions.predict(source, cells, encode_answer)
        except BackpropError:
            return False
        if whole.findings:
            return False
        _deal_out(whole, [self._results[index].prediction for index in group])
        return True

    async def _apart(self, source: Loaded, indexes: Sequence[int]) -> None:
        accepted, tables = [], []
        for index in indexes:
            try:
                tables.append(await self._predictions.cells_of(self._requests[index].rows))
                accepted.append(index)
            except BackpropError as error:
                self._settle(index, error)
        await self._predictions.predict_each(
            source, tables, lambda place, outcome: self._settle(accepted[place], outcome)
        )

    def _settle(self, index: int, outcome: Answer | BackpropError) -> None:
        result = self._results[index]
        if result.code or result.HasField("prediction"):
            return
        if isinstance(outcome, BackpropError):
            result.code, result.message, result.field = (
                outcome.code,
                shortened(outcome.message),
                outcome.field,
            )
        else:
            result.prediction.CopyFrom(encode_answer(outcome, wants_readable(self._requests[index])))


def _grouped(requests: Sequence[pb.PredictRequest]) -> list[_Alike]:
    """Requests are alike if they differ only in their matrix's elements, or in their one record's values."""
    groups: defaultdict[Hashable, _Alike] = defaultdict(dict)
    for index, request in enumerate(requests):
        rows = request.rows
        if text := rows.records_json:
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
    tensors = [tensor for target in whole.targets for tensor in (target.values, target.probabilities)]
    cuts = [(tensor, data, len(data) // len(parts)) for tensor in tensors if (data := tensor.data)]
    for tensor, _, _ in cuts:
        tensor.shape[0] //= len(parts)
    for place, part in enumerate(parts):
        for tensor, data, size in cuts:
            tensor.data = data[place * size : (place + 1) * size]
        part.CopyFrom(whole)
