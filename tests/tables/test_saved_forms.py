"""A table reads the same however it was saved, or the error names the cause."""

import csv
import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop.errors import InvalidArgument, ResourceExhausted
from backpropd.config.limits import Limits
from tests.tables.helpers import assert_same, cells_of, codes_of, conform, conformer_of, kinds_of, read

NAMES = ["town", "price", "rooms", "sold", "garden"]
ROWS = [
    ["Zürich", 1234.5, 3, datetime.date(2024, 1, 31), True],
    ["Genève", -0.25, 1, datetime.date(2024, 2, 1), False],
    ["New York", None, 4, datetime.date(2023, 12, 5), True],
    ["Zürich", 99.0, 1200, None, False],
    ["Genève", 7.125, 2, datetime.date(2024, 3, 14), False],
    [None, 20000.75, 3, datetime.date(2022, 7, 9), True],
]


def written(rows=ROWS, names=NAMES, number=str, day=str, **dialect):
    def text(cell):
        style = {float: number, int: number, datetime.date: day}.get(type(cell), str)
        return "" if cell is None else style(cell)

    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(
        [names, *(map(text, row) for row in rows)]
    )
    return out.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"Sheet{number}")
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(rows=ROWS, names=NAMES):
    pyarrow.parquet.write_table(
        pa.table(list(map(list, zip(*rows, strict=True))), names), out := io.BytesIO()
    )
    return out.getvalue()


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", content)
    return out.getvalue()


def saved(save, *arrays, **named):
    save(out := io.BytesIO(), *arrays, **named)
    return out.getvalue()


def european(number, group="."):
    return f"{number:,}".translate(str.maketrans(",.", group + ","))


CLEAN = written()
HEADER, BODY = CLEAN.split("\n", 1)
RECORDS = [{name: cell for name, cell in zip(NAMES, row, strict=True) if cell is not None} for row in ROWS]
FORMS = {
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "aligned with spaces": written(delimiter=" ", quoting=csv.QUOTE_ALL).replace('" "', '"   "'),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "a space before quotes": written(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "padded": CLEAN.replace(",", " , "),
    "windows line ends": written(lineterminator="\r\n"),
    "doubled line ends": written(lineterminator="\r\r\n"),
    "old mac line ends": written(lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "byte order mark and quotes": written(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "no-break space": CLEAN.replace("New York", "New\xa0York"),
    "title": "House sales, spring\n\n" + CLEAN,
    "title from a spreadsheet": "House sales,,,,\n,,,,\n" + CLEAN,
    "export details": "Exported by,Ann\nOn,2024-05-01\n" + CLEAN,
    "comments": "# a, b, c, d, e\n# made by hand\n" + CLEAN,
    "names of groups": "where,,what,,\n" + CLEAN,
    "dashes under the header": f"{HEADER}\n,-,-,,\n{BODY}",
    "xlsx after a sheet of notes": workbook([["Read me"], ["By Ann"]], [NAMES, *ROWS]),
    "units under the header": f"{HEADER}\nname,CHF,count,day,flag\n{BODY}",
    "one unit under the header": f"{HEADER}\n-,$,-,-,-\n{BODY}",
    "two files joined": CLEAN.replace("New York", f"{HEADER}\nNew York"),
    "a second section": CLEAN.replace("New York", f",,,,\nAbroad,,,,\n{HEADER}\nNew York"),
    "a second section with a short title": CLEAN.replace("New York", f"Abroad\n{HEADER}\nNew York"),
    "xlsx with a second section": workbook([NAMES, *ROWS[:2], [], ["Abroad"], NAMES, *ROWS[2:]]),
    "a commented-out row": CLEAN.replace("New York", "# Bern,1\nNew York"),
    "a note below": CLEAN + "Source: the land registry\n",
    "notes from a spreadsheet": CLEAN + ",,,,\nSource: the registry,,,,\nSee its site,,,,\n",
    "xlsx with notes below": workbook([NAMES, *ROWS, [], ["Source: the registry"], [1, "Without sheds"]]),
    "extra empty cells in one row": CLEAN.replace("True\n", "True,,\n", 1),
    "apostrophes": written(quotechar="'", quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\n" + written(delimiter=";"),
    "blank lines": f"\n{HEADER}\n\n   \n{BODY}\n\n",
    "bare separators": CLEAN + ",,,,\n,,\n",
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "separator after data only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after header only": HEADER + ",\n" + BODY,
    "decimal commas": written(number=lambda n: str(n).replace(".", ","), delimiter=";"),
    "thousands commas": written(number="{:,}".format),
    "thousands points": written(number=european, delimiter=";"),
    "thousands spaces": written(number=lambda n: european(n, "\u202f"), delimiter=";"),
    "accounting": written(number=lambda n: f"(${-n:,})" if n < 0 else f"${n:,}"),
    "euros": written(number=lambda n: european(n) + " €", delimiter=";"),
    "exponents": written(number="{:E}".format),
    "typographic minus": CLEAN.replace("-0.25", "−0.25"),
    "day first": written(day="{:%d/%m/%Y}".format),
    "month first": written(day="{:%m/%d/%y}".format),
    "month names": written(day="{:%b %d, %Y}".format),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "parquet": parquet(),
    "json lines": "".join(json.dumps(record, default=str) + "\n" for record in RECORDS),
    "json array": json.dumps(RECORDS, default=str, indent=1),
    "xlsx": workbook([NAMES, *ROWS]),
    "xlsx with a title and a margin": workbook(
        [], [[None, "Sales"], [], *([None, *row] for row in [NAMES, *ROWS])]
    ),
} | {
    f"{word!r} for a missing number": CLEAN.replace("York,,", f"York,{word},")
    for word in ("?", "NA", "n/a", " ", "#DIV/0!", "NaN", "null", "-")
}


def test_the_clean_table_holds_what_was_written():
    reading = read(CLEAN)
    assert list(kinds_of(reading).values()) == ["category", "number", "number", "date", "boolean"]
    cells = cells_of(reading.frame)
    assert [cells[name] for name in NAMES[:3]] == [[row[index] for row in ROWS] for index in range(3)]
    assert cells["sold"][0] == datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC).timestamp()
    assert not reading.findings


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_trains_and_predicts_as_the_clean_table(form):
    clean = read(CLEAN)
    assert_same(read(FORMS[form]), clean)
    for trained, content in ((clean, FORMS[form]), (read(FORMS[form]), CLEAN)):
        (batch,) = conform(conformer_of(trained, "garden"), content, labelled=True)
        np.testing.assert_array_equal(batch.inputs.numbers, clean.frame.numbers)
        np.testing.assert_array_equal(
            np.column_stack([batch.inputs.codes, *batch.targets]), clean.frame.codes
        )


@pytest.mark.parametrize(
    ("form", "code"),
    [
        ("title", "title_rows"),
        ("blank lines", "blank_rows"),
        ("windows code page", "encoding"),
        ("day first", "day_first"),
        ("units under the header", "title_rows"),
        ("a commented-out row", "comment_rows"),
        ("a note below", "note_rows"),
        ("two files joined", "repeated_header"),
        ("extra empty cells in one row", "uneven_rows"),
    ],
)
def test_what_was_left_out_or_decided_is_said(form, code):
    assert codes_of(read(FORMS[form])) == [code]


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (BODY, "01234", 6),
        ("1 2.5  3\n 4 5.5 6\n", "012", 2),
        ("red,small\nblue,small\nred,large\n", "01", 3),
        ("colour,size\nred,small\nblue,large\n", ["colour", "size"], 2),
        ("0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n", "012", 2),
        ("0,1,2\n1,1,0\n2,0,1\n", "012", 3),
        ("land,2019,2020,2021\nA,1.5,2,3\nB,4,5,6\n", ["land", "2019", "2020", "2021"], 2),
        ("?,?,a\n1,2,b\n3,4,a\n", "012", 3),
        ("x\n1\n2\n", "x", 2),
        ("land,1800,1801,1802\nA,1.5,2,3\nB,4,5,6\n", ["land", "1800", "1801", "1802"], 2),
        ("land,1995,2010\nA,1.5,2\nB,4,5\n", ["land", "1995", "2010"], 2),
        ("A,1995\nB,2001\nC,1980\nD,1999\n", "01", 4),
        (
            "n,Pet,,,Sex,\n,cat,dog,fish,f,m\n7,cat,,,f,\n3,,dog,fish,,m\n9,cat,,,,m\n",
            ["n", "Pet cat", "Pet dog", "Pet fish", "Sex f", "Sex m"],
            3,
        ),
        ("# x y z\n1.5 2 3\n4.5 5 6\n", "xyz", 2),
        ("#,x,y\n7,2.5,3\n4,5.5,6\n", "#xy", 2),
        ("# Title\n#,x,y\n7,2.5,3\n4,5.5,6\n", "#xy", 2),
        ("# of the year\n#\n# a mean\n 1.5  2  3\n 4.5  5  6\n", "012", 2),
        ('1.5   8   3.  70\t"a b"\n2.5   6   4.  71\t"c"\n3.5   6   4.  71\t"c"\n', "01234", 3),
        (
            "Pick one,,\n\nname,a,b\nX,1,2\n\nnote,,\n\nland,x,y\nA,1,2\nB,4,5\nA,4,6\nB,1,1\n",
            ["land", "x", "y"],
            4,
        ),
        ("By,Ann\nOn,Monday\n\nx,y\n1,2\n3,4\n", "xy", 2),
        ('"x" "y"\n"1" 0.5 4\n"2" 1.5 4.5\n"3" 0.5 9\n', ["", "x", "y"], 3),
        ('x,note\n1,"two\nlines"\n2,"a ""quote"""\n', ["x", "note"], 2),
    ],
)
def test_the_header_is_found_or_found_absent(content, names, rows):
    reading = read(content)
    assert ([column.name for column in reading.columns], reading.frame.row_count) == (list(names), rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}\n\nx,1\n{BODY}", "line 3 has 2 cells, but the table has 5"),
        (f"{HEADER}\nsee below\n{BODY}", "line 2 has 1 cell"),
        (f"{CLEAN}a,1,2,,True,more\n", "line 8 has 6 cells"),
        (f"{CLEAN}Bern, BE,1,2,2024-01-01,\n", "line 8 has 6 cells"),
        (f"{CLEAN}Bern,1,2,2024-0", "line 8 has 4 cells"),
        (f"{CLEAN}Total,1,2,,\n\n", "line 8.*totals"),
    ],
)
def test_a_broken_line_is_refused_with_a_remedy_that_works(content, message):
    with pytest.raises(InvalidArgument, match=message) as raised:
        read(content)
    remedy = raised.value.remedies[0]
    assert "--" not in raised.value.message
    assert_same(read(content, **{remedy.option: map(int, remedy.values)}), read(CLEAN))


def test_lines_can_be_skipped_from_the_end():
    assert_same(read(f"{CLEAN}Total,1,2,,\na,1\n\n", skip_rows=[-1, -2]), read(CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no data"),
        ("\n \n", "no data"),
        (HEADER, "no data rows"),
        ("a,b\n1,2,3,4\n5,6,7,8\n9,1,2,3\n", "line 1 has 2"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,x\n7,8,y\n9,1,x\n', "line 3 opens a quote"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,x\n', "line 3 opens a quote"),
        ('// exported\n// today\n[\n {\n  "a": 1\n }\n]\n', "JSON.*line 1"),
        ('```json\n[{"a": 1},\n {"a": 2}]\n```\n', "JSON.*line 1"),
        ('{"a": 1}\n{"a": \n', "line 2 is not a whole JSON object"),
        (gzip.compress(CLEAN.encode())[:-9], "gzip"),
        (parquet()[:-20], "Parquet"),
        (b"\xd0\xcf\x11\xe0" + bytes(40), "workbook without a password"),
        ("+1 1:0.5 3:2\n-1 2:1 3:4\n", "LibSVM"),
        (b"ORC\x11\x00\x00", "ORC"),
        (bytes(range(256)) * 9, "neither text in a recognised encoding"),
        ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "nests too deeply"),
        ('{"a": 1}\n{"a": ' + "[" * 5000 + "]" * 5000 + "}", "line 2 nests too deeply"),
        (saved(np.save, np.array([{}], object)), "NumPy"),
        (saved(np.savez, a=np.ones((2, 2)), b=np.ones((3, 3))), "do not make one table"),
    ],
)
def test_what_is_no_table_is_refused_by_name(content, message):
    with pytest.raises(InvalidArgument, match=message):
        read(content)


def test_an_encoding_can_be_given_and_a_wrong_one_is_named():
    polish = "town,y\nŁódź,1\nKraków,2\n".encode("cp1250")
    assert cells_of(read(polish, encoding="cp1250").frame)["town"] == ["Łódź", "Kraków"]
    for encoding in ("utf-16", "klingon", "base64"):
        with pytest.raises(InvalidArgument) as raised:
            read(polish, encoding=encoding)
        assert raised.value.field == "options.encoding"


def test_arrays_keep_their_values():
    matrix = np.arange(6, dtype=np.float32).reshape(3, 2) / 3
    labels = np.array(["b", "a", "b"])
    np.testing.assert_array_equal(read(saved(np.save, matrix)).frame.numbers, matrix, strict=True)
    both = saved(np.savez_compressed, X=matrix, y=labels)
    assert cells_of(read(both).frame) == {"0": list(matrix[:, 0]), "1": list(matrix[:, 1]), "y": list(labels)}
    assert cells_of(read(both, sheet="y").frame) == {"0": list(labels)}


def test_a_sheet_can_be_chosen():
    book = workbook([["x", "y"], [1, 2], [3, 4]], [NAMES, *ROWS])
    assert_same(read(book, targets=["garden"]), read(CLEAN))
    assert codes_of(read(book)) == ["sheet"]
    assert_same(read(book, sheet="sheet2"), read(CLEAN))


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"1,2\n" * 10**5),
        zipped("1,2\n" * 10**5),
        saved(np.savez_compressed, np.zeros((1000, 100))),
        parquet([["long " * 100]] * 1000, ["text"]),
        workbook([["a"], *[{"ZZ": 1}] * 300]),
    ],
    ids=["gzip", "zip", "npz", "parquet", "sparse sheet"],
)
def test_a_small_file_that_expands_past_the_limit_is_refused(content):
    assert len(content) < 20_000
    with pytest.raises(ResourceExhausted, match="--max-upload-bytes"):
        read(content, Limits(upload_bytes=100_000))


@pytest.mark.parametrize("form", ["tabs", "parquet", "json lines", "xlsx"])
@pytest.mark.parametrize("limit", ["columns", "categories"])
def test_limits_hold_in_every_format(form, limit):
    with pytest.raises(ResourceExhausted, match=f"--max-{limit}"):
        read(FORMS[form], Limits(**{limit: 2}))


NUMBERS = (
    st.none() | st.floats(-1e12, 1e12).map(lambda number: number + 0.0) | st.integers(-5000, 5000).map(float)
)
WORDS = st.none() | st.sampled_from(["red", "dark red", "a, b", "c; d", 'say "hi"', "it's", "é", "None"])


@settings(max_examples=60)
@given(
    st.lists(st.tuples(NUMBERS, WORDS, st.sampled_from([0.5, 1.5, 2.0])), min_size=3, max_size=12),
    st.sampled_from(",;\t"),
)
def test_any_table_reads_the_same_from_text_and_from_parquet(rows, separator):
    rows = [(0.25, "red", 0.5), *rows]
    names = ["x", "word", "y"]
    assert_same(read(written(rows, names, delimiter=separator)), read(parquet(rows, names)))


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(FORMS)),
    st.lists(
        st.tuples(st.integers(0, 10**6), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4
    ),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(form, edits):
    content = bytearray(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
    for place, removed, added in edits:
        content[place % len(content) : place % len(content) + removed] = added
    try:
        frame = read(bytes(content)).frame
    except (InvalidArgument, ResourceExhausted) as error:
        assert "/upload" not in error.message and "/scratch" not in error.message
    else:
        assert frame.row_count == len(frame.codes) > 0 and not np.isinf(frame.numbers).any()
