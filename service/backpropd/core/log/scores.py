"""Live scores: a join's matches, scored by version and period."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backprop import v1 as pb
from backprop.errors import NotFound
from backprop.text import counted, quoted
from backprop.wire import Array, Texts
from backpropd.core.log.join import DAY, NONE, Join, Matches, days_of
from backpropd.core.log.segments import ANSWER, CELL, KEY, PROBABILITIES, ROW_HASH, Table, outputs_of
from backpropd.evaluation.live import GROUPS, LiveScorer, fall_finding
from backpropd.evaluation.overlap import Overlap
from backpropd.model import Model
from backpropd.model.heads.labels import labelled
from backpropd.model.wording import finding
from backpropd.store.models.logs import LogSettings
from backpropd.store.models.models import Models
from backpropd.tables.frame import has_numbers
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.field_reader import FieldReader
from backpropd.tables.written import KEY_SEPARATOR

_EPOCH = date(1970, 1, 1)
_RECENT_DAYS = 7
_RECENT_ROWS = 1000
_MANY_REPEATS = 0.1  # retries and a second look are fewer


def live_scores(join: Join, log: LogSettings, models: Models, period: pb.Period) -> pb.LiveScores:
    scores = pb.LiveScores()
    by_number = defaultdict(list)
    for matches in join.matches():
        by_number[matches.segment.extent.number].append(matches)
    newest = {number: max(each.segment.extent.last_time for each in own) for number, own in by_number.items()}
    groups = _groups(join.outcomes, len(log.key))
    for number, own in sorted(by_number.items()):
        if not join.logged[number]:
            continue
        name = f"{log.model}@{number}"
        if newest[number] > max(newest.values()) - DAY:
            scores.serving.append(name)
        try:
            version = _Version(join, models, name, own)
        except NotFound:
            scores.findings.append(finding("not_scored", f"{name} has been deleted, so it has no scores."))
        except (BadCell, pa.ArrowInvalid):
            message = f"{name} has no scores, as the outcomes are not of the kind that it predicts."
            scores.findings.append(finding("not_scored", message))
        else:
            version.score_into(scores, groups, period)
    scores.scores.sort(key=lambda score: score.start.seconds)
    scores.findings.extend(_about_repeats(join, log))
    return scores


class _Version:
    """One version's part of a join."""

    def __init__(self, join: Join, models: Models, name: str, matches: Sequence[Matches]) -> None:
        self._join = join
        self._version = models.get_version(name)
        self._matches = [each for each in matches if len(each.rows)]
        self._outcomes = np.concatenate([each.outcomes for each in matches])
        self._days = days_of(join.times[self._outcomes])
        if self._matches:
            self._model = Model.from_tensors(models.load(models.resolve(name)))
            own = join.outcomes.take(self._outcomes)
            self._targets = [_true_values(own, field) for field in self._model.signature.targets]

    def score_into(self, scores: pb.LiveScores, groups: Array, period: pb.Period) -> None:
        logged_days = sorted(self._join.logged[self._version.number])
        periods = groupby(logged_days, lambda day: _first_day(day, period))
        spans = [self._blank(scores.scores.add(), start, [*days]) for start, days in periods]
        if not self._matches:
            return
        newest_first = np.sort(self._days)[::-1]
        start = int(min(newest_first[0] + 1 - _RECENT_DAYS, newest_first[:_RECENT_ROWS][-1]))
        days = [day for day in logged_days if start <= day <= newest_first[0]]
        recent = scores.recent.add()
        spans.append(self._blank(recent, days[0], days))
        overlap = self._score(spans, groups[self._outcomes])
        if recent.fallen:
            scores.findings.append(fall_finding(recent))
        if overlap.row_count:
            message = (
                f"{self._version.name} was trained on about {overlap.row_count:,} of its "
                f"{counted(len(self._outcomes), 'scored prediction')}, so its live scores flatter it."
            )
            scores.findings.append(finding("rows_trained_on", message, serious=True))

    def _blank(self, score: pb.LiveScore, start: int, days: Sequence[int]) -> tuple[pb.LiveScore, range]:
        """Fills in what needs no scoring."""
        number = self._version.number
        score.version = self._version.name
        score.start.FromSeconds(start * DAY)
        score.logged_row_count = sum(self._join.logged[number][day] for day in days)
        score.outcome_share = sum(self._join.known[number][day] for day in days) / score.logged_row_count
        if self._version.HasField("evaluation"):
            score.reported.CopyFrom(self._version.evaluation.metrics)
        return score, range(days[0], days[-1] + 1)

    def _score(self, spans: Sequence[tuple[pb.LiveScore, range]], groups: Array) -> Overlap:
        """Segments come in order of time, so a span's score is completed as soon as they have passed it."""
        model = self._model
        fields = model.signature.targets
        columns = [ROW_HASH, *((PROBABILITIES if f.levels else ANSWER) + f.name for f in fields)]
        has_target = labelled(self._targets)
        rows_by_day = Counter(self._days[has_target].tolist())
        remaining = {index: sum(rows_by_day[day] for day in days) for index, (_, days) in enumerate(spans)}
        scorers = {index: LiveScorer(model, rows) for index, rows in remaining.items() if rows}
        overlap = Overlap(model)
        end = 0
        for segment, rows, _ in self._matches:
            own = slice(end, end := end + len(rows))
            table = self._join.read(segment, columns).take(rows)
            answers = outputs_of(table, fields)
            targets = [target[own] for target in self._targets]
            overlap.add_hashed(table[ROW_HASH].to_numpy(), targets)
            for index in [*scorers]:
                score, days = spans[index]
                inside = has_target[own] & (self._days[own] >= days.start) & (self._days[own] < days.stop)
                if not inside.any():
                    continue
                scorers[index].add(
                    [t[inside] for t in targets], [a[inside] for a in answers], groups[own][inside]
                )
                remaining[index] -= int(inside.sum())
                if not remaining[index]:
                    scorers.pop(index).complete(score, self._version.evaluation)
        return overlap


def _true_values(outcomes: Table, field: pb.Field) -> Array:
    """Raises BadCell or ArrowInvalid if they do not suit the target."""
    if CELL + field.name not in outcomes.column_names:
        raise pa.ArrowInvalid(field.name)
    column = outcomes[CELL + field.name].combine_chunks()
    if has_numbers(field):
        piece = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    else:
        coded = column.dictionary_encode()
        piece = Texts(coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist())
    values = FieldReader(field, is_target=True).read(piece)
    return np.asarray(values.numbers, np.float64) if values.codes is None else values.codes


def _groups(outcomes: Table, key_columns: int) -> Array:
    """Each outcome's group for the jackknife. Of a key such as customer and month, a customer stays whole."""
    clusters = np.arange(len(outcomes))
    if key_columns > 1 and len(outcomes):
        cells = pc.split_pattern(outcomes[KEY].combine_chunks(), KEY_SEPARATOR)
        coded = [pc.list_element(cells, place).dictionary_encode() for place in range(key_columns)]
        widest = max(coded, key=lambda column: len(column.dictionary))
        if len(widest.dictionary) >= GROUPS:
            clusters = widest.indices.to_numpy()
    shuffled = np.random.default_rng(0).permutation(int(clusters.max(initial=0)) + 1)
    return np.asarray(shuffled[clusters] % GROUPS)


def _first_day(day: int, period: pb.Period) -> int:
    today = _EPOCH + timedelta(day)
    if period == pb.PERIOD_DAY:
        return day
    return day - (today.day - 1 if period == pb.PERIOD_MONTH else today.weekday())


def _about_repeats(join: Join, log: LogSettings) -> Iterator[pb.Finding]:
    known = sum(days.total() for days in join.known.values())
    repeats = known - int(np.count_nonzero(join.rows != NONE))
    if repeats > _MANY_REPEATS * known:
        message = (
            f"Of {counted(known, 'prediction')} whose key has an outcome, {repeats:,} came after that key's "
            f"first, and are not scored. If each period brings a new outcome for a {quoted(*log.key)}, "
            "the key needs a column for the period too."
        )
        yield finding("repeated_keys", message, log.key)
