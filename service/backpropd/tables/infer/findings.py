"""Tells the user what the reader decided, and which option decides otherwise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from backprop import v1 as pb
from backprop.text import counted, number, quoted
from backpropd.tables.infer.column_builder import ColumnBuilder
from backpropd.tables.infer.kinds import are_codes
from backpropd.tables.infer.levels import grouped
from backpropd.tables.infer.numeric_column import NumericColumn
from backpropd.tables.parse.cell_reader import BadCell
from backpropd.tables.parse.clock import clock_name
from backpropd.tables.parse.field_reader import numeric_reader
from backpropd.tables.parse.spelling import MISSING_AMONG_WORDS, folded, loose

_MAX_SHOWN = 8
_POSSIBLE_ANSWERS = {"na", "n/a"}  # missing values that a person may have meant as a class

# For each code: the sentence, and the option, value and condition of its remedy.
_FINDINGS: dict[str, tuple[str, tuple[str, str, str] | None]] = {
    "id_column": ("left out as row numbers or ids: {}", ("kinds", "category", "to keep one")),
    "text_column": ("read as free text, whose words are learnt from: {}", None),
    "code_column": (
        "read as categories, because their digits are codes: {}",
        ("kinds", "number", "if they count something"),
    ),
    "mixed_column": (
        "read as categories, because words stand among few numbers: {}",
        ("kinds", "number", "if they count something"),
    ),
    "remainders": ("kept what stands beside or in place of a value, to be learnt like a category: {}", None),
    "target_remainders": (
        "took only the number of a target's cell, so that a row with none is not learnt from: {}",
        ("kinds", "category", "if the cells are classes"),
    ),
    "missing_label": ("took a word in a target for missing: {}", ("kinds", "category", "if it is a class")),
    "merged_categories": (
        "took spellings that differ only in case, spacing or a full stop for one category: {}",
        ("kinds", "category", "to keep them apart"),
    ),
    "similar_categories": ("kept apart codes that differ only in case: {}", None),
    "numbered_dates": ("read numbers as dates: {}", ("kinds", "number", "if they are not")),
    "decimal_comma": ("read with a decimal comma: {}", ("decimal", ".", "if that is wrong")),
    "thousands": ("read a comma as a thousands separator in {}", ("decimal", ",", "if that is wrong")),
    "unit": ("read as numbers, without their sign or unit: {}", None),
    "day_first": ("read with the day before the month: {}", None),
    "month_first": ("read with the month before the day: {}", None),
    "local_time": ("kept the clock as it is written, without converting to UTC: {}", None),
}


def column_findings(builders: Sequence[ColumnBuilder], options: pb.ReadOptions) -> list[pb.Finding]:
    details: dict[str, dict[str, str]] = defaultdict(dict)
    for builder in builders:
        for code, detail in _decisions(builder):
            details[code][builder.field.name] = detail
    findings = _declared_missing(builders, options) if options.missing else []
    for code, (message, remedy) in _FINDINGS.items():
        if columns := details.get(code):
            findings.append(pb.Finding(code=code, message=message.format(_listed(columns)), columns=columns))
            if remedy:
                option, value, condition = remedy
                column = next(iter(columns)) if option == "kinds" and len(columns) == 1 else ""
                findings[-1].remedies.add(option=option, column=column, values=[value], condition=condition)
    return findings + [found for each in builders if each.numeric for found in each.numeric.findings]


def _listed(details: dict[str, str]) -> str:
    shown = [quoted(name) + (f" ({detail})" if detail else "") for name, detail in details.items()]
    listed = ", ".join(shown[:_MAX_SHOWN])
    if len(shown) > _MAX_SHOWN:
        listed += f" and {len(shown) - _MAX_SHOWN:,} more"
    return listed


def _declared_missing(builders: Sequence[ColumnBuilder], options: pb.ReadOptions) -> list[pb.Finding]:
    """Counts the cells that `missing` blanked in each column, as a word may be a real value in one."""
    counts = {each.field.name: counted(cells, "cell") for each in builders if (cells := each.blanked)}
    if not counts:
        return []
    message = f"took {quoted(*options.missing)} for missing in every column: {_listed(counts)}"
    finding = pb.Finding(code="declared_missing", message=message, columns=counts)
    if len(counts) > 1:
        column = next(iter(counts))
        condition = "instead, if that holds for one column alone"
        finding.remedies.add(option="missing", column=column, values=options.missing, condition=condition)
    return [finding]


def _decisions(builder: ColumnBuilder) -> Iterator[tuple[str, str]]:
    kind = builder.field.kind
    if builder.numeric:
        yield from _numeric_decisions(builder, builder.numeric)
    elif builder.is_kind_given:
        return
    elif kind in (pb.COLUMN_KIND_ID, pb.COLUMN_KIND_TEXT):
        yield "id_column" if kind == pb.COLUMN_KIND_ID else "text_column", ""
    elif kind == pb.COLUMN_KIND_CATEGORY:
        yield from _category_decisions(builder)


def _numeric_decisions(builder: ColumnBuilder, numeric: NumericColumn) -> Iterator[tuple[str, str]]:
    field = builder.field
    evidence = builder.evidence
    if field.remainders:
        rows = counted(sum(group.rows for group in numeric.remainders), "row")
        yield (
            "target_remainders" if builder.is_target else "remainders",
            f"{quoted(*field.remainders)} in {rows}",
        )
    if field.kind == pb.COLUMN_KIND_NUMBER:
        numerals = evidence.numerals
        if field.unit or field.scaled:
            yield "unit", _example(builder)
        if field.decimal_comma and (evidence.mark or any(numeral.ambiguous for numeral in numerals.values())):
            yield "decimal_comma", ""
        elif evidence.mark != "." and any("," in text and each.ambiguous for text, each in numerals.items()):
            yield "thousands", ""
    elif field.numbered and not builder.is_kind_given:
        yield "numbered_dates", ""
    if field.kind == pb.COLUMN_KIND_DATE and any(
        m.day_first != m.month_first for m in evidence.parsed_dates.values()
    ):
        yield "day_first" if field.day_first else "month_first", ""
    if field.utc_offsets and not builder.is_trained:
        yield "local_time", clock_name(field)


def _example(builder: ColumnBuilder) -> str:
    """Of the first cells that have a unit, the one that reading changes most."""
    reader = numeric_reader(builder.field)
    examples = []
    for text, numeral in list(builder.evidence.numerals.items())[:200]:
        with suppress(BadCell):
            value, remainder = reader.split(text)
            if text not in builder.evidence.bare and value and not remainder:
                examples.append((value not in numeral[:2], len(text), text, value))
    if not examples:
        return ""
    *_, text, value = max(examples)
    return f"{quoted(text)} is {number(value, 6)}"


def _category_decisions(builder: ColumnBuilder) -> Iterator[tuple[str, str]]:
    field = builder.field
    evidence = builder.evidence
    if 2 * evidence.rows(evidence.bare) >= evidence.total > 0:
        yield "code_column" if are_codes(evidence) else "mixed_column", ""
    levels = set(field.levels)
    others = [text for text in evidence.texts if text not in levels]
    if merged := [text for text in others if loose(text) not in MISSING_AMONG_WORDS]:
        yield (
            "merged_categories",
            quoted(*[text for text in evidence.texts if folded(text) == folded(merged[0])]),
        )
    if similar := next((group for group in grouped(field.levels, folded) if len(group) > 1), None):
        yield "similar_categories", quoted(*similar)
    if builder.is_target and (missing := [text for text in others if loose(text) in _POSSIBLE_ANSWERS]):
        yield "missing_label", f"{quoted(*missing)} in {counted(evidence.rows(missing), 'row')}"
