"""A stream of predictions as the columns of a table, whatever file it is written to."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from backprop.errors import InvalidArgument
from backprop.reasons import explained, top_reasons
from backprop.text import counted, number

if TYPE_CHECKING:
    from backprop.prediction import Prediction, TargetPrediction
    from backprop.views import Finding
    from backprop.wire import Array


class Column(NamedTuple):
    name: str
    values: "list[str] | Array"  # texts, numbers, or indexes into `labels`
    labels: Sequence[str] = ()
    typed_labels: Sequence[object] = ()  # the same, as numbers or booleans if they are those
    text_type: str = ""  # the Arrow type that the texts stand for


class AnswerTable:
    """It also collects the stream's findings, to report at the end."""

    def __init__(
        self,
        *,
        probabilities: bool = False,
        reasons: int = 0,
        numbered: bool = False,
        versioned: bool = False,
    ) -> None:
        """`numbered` adds each row's number, for a table with gaps, and `versioned` the version."""
        self.reasons = reasons
        self.row_count = 0
        self.rejected_count = 0
        self.version = ""
        self._probabilities = probabilities
        self._numbered = numbered
        self._versioned = versioned
        self._findings: dict[object, Finding] = {}
        self._targets: Sequence[TargetPrediction] = ()

    @property
    def findings(self) -> list["Finding"]:
        return list(self._findings.values())

    def columns(self, part: "Prediction") -> list[Column]:
        types = iter(part.place.kept_types)
        columns = [Column("row_number", part.row_numbers)] if self._numbered else []
        columns += [Column(name, texts, text_type=next(types, "")) for name, texts in part.kept.items()]
        for target in part.targets:
            columns += self._answers(target, part)
        if self._versioned:
            first = 0 * part.row_numbers  # each row has the only label
            columns.append(Column("model_version", first, [part.version], [part.version]))
        names = [column.name for column in columns]
        if clash := next((name for name in part.kept if names.count(name) > 1), None):
            raise InvalidArgument(f"cannot keep {clash!r}: the output has a column of that name", "keep")
        self.row_count += len(part)
        self.rejected_count = part.place.rejected_count
        self.version = part.version
        self._targets = part.targets
        self._findings |= {finding.subject: finding for finding in part.findings}
        return columns

    def legend(self) -> Iterator[str]:
        """Notes to show after the table: the version, any threshold, and what the reasons measure."""
        if self.version:
            yield f"{counted(self.row_count, 'row')} predicted by {self.version}"
        for target in self._targets:
            if target.threshold is not None:
                threshold = number(target.threshold, 3)
                yield f"{target.name} is {target.positive} at a probability of {threshold} or more"
            if self.reasons:
                yield f"each reason says how much a value changed {explained(target)}"

    def _answers(self, target: "TargetPrediction", part: "Prediction") -> Iterator[Column]:
        suffix = f"_{target.name}" if len(part.targets) > 1 else ""
        yield Column(f"prediction{suffix}", target.codes, target.class_names, target.classes)
        for name, values in (("lower", target.lower), ("upper", target.upper)):
            if values is not None:
                yield Column(f"{name}{suffix}", values)
        if self._probabilities and target.probabilities is not None:
            for name, probabilities in zip(target.class_names, target.probabilities.T, strict=True):
                yield Column(f"probability{suffix}_{name}", probabilities)
            if (expected := target.expected) is not None:
                yield Column(f"expected{suffix}", expected)
        for rank, reasons in enumerate(_reasons(target, part.cells, self.reasons), 1):
            yield Column(f"reason{suffix}_{rank}", reasons)


def _reasons(target: "TargetPrediction", cells: list[list[str]], limit: int) -> list[list[str]]:
    """One column for each rank: every row's strongest reason, then its second, and so on."""
    if not limit or (explanation := target.explanation) is None:
        return []
    names = explanation.columns
    limit = min(limit, len(names))
    is_probability = bool(target.class_names)
    rows = zip(zip(*cells, strict=True), explanation.contributions.tolist(), strict=True)
    found = [top_reasons(names, row, contributions, limit, is_probability) for row, contributions in rows]
    return [[str(row[rank]) if rank < len(row) else "" for row in found] for rank in range(limit)]
