"""The work on one model's log. Every method blocks, and any replica may run any of them at any time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backprop import v1 as pb
from backprop.errors import FailedPrecondition
from backprop.text import counted, quoted
from backprop.wire import Array
from backpropd.config.cancellation import check_cancelled
from backpropd.config.limits import MIB
from backpropd.core.log import sent_tables
from backpropd.core.log.buffer import RowBuffer
from backpropd.core.log.files import LogFile
from backpropd.core.log.join import NONE, Join, Span
from backpropd.core.log.metrics import LOGGED
from backpropd.core.log.scores import live_scores
from backpropd.core.log.segments import KEY, TEXT, TIME, Table, opened, packed, predictions_table, stacked
from backpropd.core.uploads import Upload
from backpropd.evaluation.row_hashes import text_hashes
from backpropd.model.wording import finding
from backpropd.store import ProjectStore
from backpropd.store.models.logs import OUTCOMES
from backpropd.store.models.segments import Admission, Segment, Superseded
from backpropd.tables.written import KEY_SEPARATOR

_SMALL_SEGMENT = MIB // 4  # merging so little is always worth it
_FULL_SEGMENT = 16 * MIB
_MERGED_AT_ONCE = 500
_EXPIRY_SLACK_SECONDS = 3600  # or every upkeep would rewrite the oldest segment


class ModelLog:
    def __init__(self, store: ProjectStore, model: str) -> None:
        self._store = store
        self._segments = store.segments
        self._model = model
        self._settings = store.logs.settings(model)
        self._oldest = time.time() - self._settings.keep

    def add_predictions(self, buffer: RowBuffer) -> dict[str, int]:
        """Returns how many rows were logged, and how many had no key."""
        table = predictions_table(buffer)
        table = table.filter(pc.not_equal(table[KEY], ""))
        number = int(buffer.loaded.version.partition("@")[2])
        while True:
            admission = self._segments.admission(self._model, buffer.since)
            if admission.settings.key != buffer.loaded.log_key:
                return {}
            new = packed(table.filter(_admitted(table, admission)), number)
            with suppress(Superseded):
                if new:
                    self._segments.add_predictions(new, admission, buffer.since)
                return {LOGGED: new.extent.rows if new else 0, "no_key": buffer.row_count - len(table)}

    def add_outcomes(self, upload: Upload, request: pb.AddOutcomesRequest) -> pb.AddOutcomesResponse:
        signature = self._store.models.get_version(self._model, "model").signature
        outcomes, findings = sent_tables.read_outcomes(upload, request.options, signature, self._settings.key)
        with self._segments.kept_readable():
            predictions, earlier = self._listed()
            stored = sum(segment.extent.rows for segment in earlier)
            upload.limits.check("outcomes", stored + len(outcomes), "outcomes in the log")
            is_unmatched = Join(predictions, self._segments.read, outcomes, self._oldest).rows == NONE
            if unmatched := int(is_unmatched.sum()):
                example = outcomes[KEY][int(is_unmatched.argmax())].as_py()
                findings.append(self._about_unmatched(unmatched, len(outcomes), example, predictions))

        # A correction must come last, even if this replica's clock is behind.
        now = max([time.time(), *(np.nextafter(segment.extent.last_time, np.inf) for segment in earlier)])
        new = packed(outcomes.append_column(TIME, pa.array(np.full(len(outcomes), now))), OUTCOMES)
        assert new
        check_cancelled()
        self._segments.add_outcomes(self._settings, new, request.request_id)
        return pb.AddOutcomesResponse(
            key_count=len(outcomes),
            matched_count=len(outcomes) - unmatched,
            unmatched_count=unmatched,
            findings=findings,
        )

    def forget(self, upload: Upload, options: pb.ReadOptions) -> pb.ForgetKeysResponse:
        signature = self._store.models.get_version(self._model, "model").signature
        keys = sent_tables.read_keys(upload, options, signature, self._settings.key)[KEY]
        self._segments.add_tombstone(self._model, _hashes(keys))
        forgotten = pb.ForgetKeysResponse()
        seen: set[str] = set()
        # Segments may be merged meanwhile, so this goes on until it has seen all that there are.
        while segments := [each for each in self._segments.of(self._model) if each.blob not in seen]:
            for segment in segments:
                seen.add(segment.blob)
                removed = self._remove(segment, KEY, lambda column: pc.is_in(column, value_set=keys))
                if segment.extent.number == OUTCOMES:
                    forgotten.outcome_count += removed
                else:
                    forgotten.row_count += removed
        forgotten.datasets.extend(self._store.datasets.made_from_log(self._model))
        return forgotten

    def scores(self, period: pb.Period) -> pb.LiveScores:
        with self._join() as join:
            return live_scores(join, self._settings, self._store.models, period)

    def write_labelled(self, path: Path, request: pb.CreateLogDatasetRequest) -> str:
        """The file for a dataset. Returns the version that it is to be read like."""
        version = self._store.models.get_version(self._model, "model")
        with self._join() as join:
            rows = LogFile(join, self._settings, version.signature, _span(request)).write_labelled(path)
        if not rows:
            which = "in that time " if request.HasField("since") or request.HasField("until") else ""
            raise FailedPrecondition(f"no prediction of {self._model!r} {which}has an outcome yet", "model")
        return version.name

    def write_whole(self, path: Path, request: pb.DownloadLogRequest) -> None:
        signature = self._store.models.get_version(self._model, "model").signature
        with self._join() as join:
            LogFile(join, self._settings, signature, _span(request)).write_whole(path)
        self._store.logs.record_download(self._model)

    def remove_expired(self) -> None:
        segments = self._segments.of(self._model)
        for segment in segments:
            if segment.extent.last_time < self._oldest:
                with suppress(Superseded):
                    self._segments.replace(self._model, [segment], None)
        overdue = self._oldest - min(_EXPIRY_SLACK_SECONDS, self._settings.keep / 10)
        for segment in segments:
            if segment.extent.first_time < overdue and segment.extent.last_time >= self._oldest:
                self._remove(segment, TIME, lambda times: pc.less(times, self._oldest))
        self._segments.remove_old_tombstones(self._model)

    def merge_small_segments(self) -> None:
        segments = self._segments.of(self._model)
        for number in {segment.extent.number for segment in segments}:
            for run in runs_to_merge([segment for segment in segments if segment.extent.number == number]):
                with suppress(Superseded):
                    table = stacked([self._table(segment) for segment in run]).sort_by(TIME)
                    self._segments.replace(self._model, run, packed(table, number))

    def _listed(self) -> tuple[list[Segment], list[Segment]]:
        """The segments of predictions and those of outcomes, unless all their rows have expired."""
        kept = [each for each in self._segments.of(self._model) if each.extent.last_time >= self._oldest]
        predictions = [segment for segment in kept if segment.extent.number != OUTCOMES]
        return predictions, [segment for segment in kept if segment.extent.number == OUTCOMES]

    def _table(self, segment: Segment) -> Table:
        check_cancelled()
        return opened(self._segments.read(segment)).read(use_threads=False)

    @contextmanager
    def _join(self) -> Iterator[Join]:
        with self._segments.kept_readable():
            predictions, of_outcomes = self._listed()
            yield Join(predictions, self._segments.read, self._outcomes(of_outcomes), self._oldest)

    def _outcomes(self, segments: Sequence[Segment]) -> Table:
        if not segments:
            return pa.table({KEY: pa.array([], TEXT)})
        sent = stacked([self._table(segment) for segment in segments])
        return sent_tables.latest(sent.filter(pc.field(TIME) >= self._oldest).sort_by(TIME))

    def _remove(self, segment: Segment, column: str, is_unwanted: Callable[[Table], Table]) -> int:
        """Returns how many rows it removed: none, if another has replaced the segment first."""
        check_cancelled()
        try:
            file = opened(self._segments.read(segment))
            unwanted = is_unwanted(file.read([column], use_threads=False)[column]).to_numpy()
            if unwanted.any():
                rest = packed(file.read(use_threads=False).filter(~unwanted), segment.extent.number)
                self._segments.replace(self._model, [segment], rest)
        except Superseded:
            return 0
        return int(unwanted.sum())

    def _about_unmatched(
        self, count: int, of: int, example: str, predictions: Sequence[Segment]
    ) -> pb.Finding:
        message = (
            f"The log has no prediction for {count:,} of {counted(of, 'key')}, such as {_shown(example)}."
        )
        if count == of and predictions:
            message += f" Its keys look like {_shown(self._table(predictions[-1])[KEY][-1].as_py())}."
        message += " Their outcomes are kept, in case one follows."
        return finding("unmatched_keys", message, self._settings.key, serious=count == of)


def _span(request: pb.CreateLogDatasetRequest | pb.DownloadLogRequest) -> Span:
    since = request.since.seconds + request.since.nanos / 1e9 if request.HasField("since") else -np.inf
    until = request.until.seconds + request.until.nanos / 1e9 if request.HasField("until") else np.inf
    return Span(since, until)


def _shown(key: str) -> str:
    return quoted(key.replace(KEY_SEPARATOR, ", "))


def _hashes(keys: Table) -> Array:
    return text_hashes(keys.to_pylist())[: len(keys)]


def _admitted(predictions: Table, admission: Admission) -> Array:
    """Which were made while the log was on, and have not been forgotten since."""
    times = predictions[TIME].to_numpy()
    settings, tombstones = admission
    admitted: Array = (times >= settings.enable_time) & (times <= (settings.disable_time or np.inf))
    if tombstones:
        hashes = _hashes(predictions[KEY])
        for tombstone in tombstones:
            admitted &= (times > tombstone.time) | ~np.isin(hashes, tombstone.hashes)
    return admitted


def runs_to_merge(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Neighbours to merge. A segment joins only as much as itself, so a row is rewritten just a few times."""
    run: list[Segment] = []
    size = 0
    for segment in reversed(segments):
        own = segment.extent.size
        if own > max(size, _SMALL_SEGMENT) or size + own > _FULL_SEGMENT or len(run) == _MERGED_AT_ONCE:
            if len(run) > 1:
                yield run[::-1]
            run = []
            size = 0
        run.append(segment)
        size += own
    if len(run) > 1:
        yield run[::-1]
