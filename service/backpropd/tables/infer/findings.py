"""Tells the user what the reader decided, and which option decides otherwise."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from backprop import v1 as pb
from backpropd.tables.infer.collector import Collector
from backpropd.tables.parse.spelling import listed, loose

_MESSAGES = {
    "id_column": "left out as row numbers or ids: {}; keep one with --kind COLUMN=number or COLUMN=category",
    "text_column": "read as free text, to learn from its words: {}",
    "code_column": "read as categories, because of leading zeros: {}; or pass --kind COLUMN=number",
    "mixed_column": "read as categories, because words stand among the numbers: {}; if the words mean "
    "that a number is missing, pass --missing WORD",
    "similar_categories": "kept apart categories that differ only in case, spacing or a full stop: {}",
    "decimal_comma": "read with a decimal comma: {}; or pass --decimal .",
    "thousands": "read a comma as a thousands separator in {}; or pass --decimal ,",
    "unit": "read as numbers without their sign or unit, so that 12% is 12: {}",
    "day_first": "read with the day before the month: {}",
    "month_first": "read with the month before the day: {}",
}


def column_findings(collectors: Sequence[Collector]) -> list[pb.Finding]:
    columns = defaultdict(list)
    for collector in collectors:
        for code in _decisions(collector):
            columns[code].append(collector.field.name)
    return [
        pb.Finding(code=code, message=message.format(listed(columns[code])), columns=columns[code])
        for code, message in _MESSAGES.items()
        if code in columns
    ]


def _decisions(collector: Collector) -> Iterator[str]:
    field, evidence = collector.field, collector.evidence
    if field.kind == pb.COLUMN_KIND_NUMBER:
        numerals = evidence.numerals
        if field.unit:
            yield "unit"
        if field.decimal_comma and (evidence.mark or any(numeral.ambiguous for numeral in numerals.values())):
            yield "decimal_comma"
        elif not evidence.mark and any("," in text for text in numerals):
            yield "thousands"
    elif field.kind == pb.COLUMN_KIND_DATE:
        if any(moment.day_first != moment.month_first for moment in evidence.moments.values()):
            yield "day_first" if field.day_first else "month_first"
    elif collector.is_asked:
        return
    elif field.kind in (pb.COLUMN_KIND_ID, pb.COLUMN_KIND_TEXT):
        yield "id_column" if field.kind == pb.COLUMN_KIND_ID else "text_column"
    elif field.kind == pb.COLUMN_KIND_CATEGORY:
        if evidence.is_codes:
            yield "code_column"
        elif 2 * evidence.rows(evidence.numbers) >= evidence.rows(evidence.present) > 0:
            yield "mixed_column"
        if len({loose(level).rstrip(".") for level in field.levels}) < len(field.levels):
            yield "similar_categories"
