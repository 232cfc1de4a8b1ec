"""Fuzzes the parsers that are ours: a text file's shape, JSON's layouts, and numbers and dates in cells.

pip install atheris; python -m tests.fuzz_reading CORPUS_FOLDER -max_total_time=600 -max_len=600
"""

import io
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["backpropd.tables"]):
    from backprop.errors import InvalidArgument, ResourceExhausted
    from backpropd.tables.formats import converters, delimited  # noqa: F401
    from backpropd.tables.parse.dates import parse_date, parse_time
    from backpropd.tables.parse.numerals import parse_numeral
    from backpropd.tables.parse.spelling import clean
    from tests.tables.helpers import column_of, conform, conformer_of, read
    from tests.tables.test_saved_forms import FORMS

CELLS = [
    "1,234.5|$12|(3)|1e-3",
    "5 Lakh|2h 50m|<0.5|19M|10,000+",
    "31/01/2024 9:30 pm|Dec-11|2024Q1|1991 Jul",
    "2024-01-31T10:00:05.5+02:00|Wed Jan 31 10:00:00 UTC 2024|31JAN2024:10:00:00|1 days 01:30:00",
]
OUR_FAULTS = (LookupError, TypeError, AttributeError, ArithmeticError, StopIteration)


def read_and_predict(content):
    reading = read(content)
    frame = reading.frame
    assert frame.row_count == len(frame.codes) > 0 and not np.isinf(frame.numbers).any()
    if frame.fields[-1].name in frame.slots and len(frame.slots) > 1:
        conform(conformer_of(reading, frame.fields[-1].name), content, labelled=True)


def convert_json(content):
    """In this process, where the fuzzer can see it."""
    with tempfile.NamedTemporaryFile() as file, suppress(ValueError, RecursionError):
        Path(file.name).write_bytes(content)
        converters.json_document(file.name, io.BytesIO())


def try_one(data):
    kind = data[:1]
    content = data[1:]
    try:
        if kind == b"v":
            text = clean(content.decode(errors="replace"))
            for parse in (parse_numeral, parse_date, parse_time):
                parse(text)
        elif kind == b"c":
            cells = content.decode(errors="replace").replace(";", ",").split("|")
            assert not np.isinf(column_of(cells * 3).frame.numbers).any()
        elif kind != b"f":
            return
        elif content.lstrip()[:1] in (b"[", b"{") and b"\n{" not in content:
            convert_json(content)
        else:
            read_and_predict(content)
    except (InvalidArgument, ResourceExhausted) as error:
        # The reader blames the file for whatever is raised while it parses.
        assert not ("cannot be read as" in error.message and isinstance(error.__context__, OUR_FAULTS))


def main():
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    layouts = [{"a": {"0": 1}}, {"columns": ["a"], "data": [[1]]}, {"a": [1], "b": [2]}]
    texts = [form for form in FORMS.values() if isinstance(form, str)] + list(map(json.dumps, layouts))
    seeds = {"f": texts, "c": CELLS, "v": "|".join(CELLS).split("|")}  # a file, a column or a value
    for number, seed in enumerate(kind + text for kind in seeds for text in seeds[kind]):
        (corpus / f"seed-{number}").write_text(seed)
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
