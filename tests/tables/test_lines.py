"""No line of a text file is lost in silence: it is a row, part of a row, or counted in a true finding."""

import re
from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from backprop.errors import InvalidArgument
from tests.tables.helpers import cells_of, codes_of, conform, conformer_of, kinds_of, read

# What each sort of line is, and how it is written. Each row has its own number in the column n.
CSV_LINES = {
    "plain": ("row", "{n}.5,north,7.5,ok"),
    "quoted": ("row", '{n}.5,"north, far",7.5,"a ""b"""'),
    "inches": ("row", '{n}.5,5" nail,7.5,ok'),
    "two lines": ("row", '{n}.5,north,7.5,"one, two\n\nthree"'),
    "short": ("row", "{n}.5,north,7.5"),
    "blank": ("blank_rows", ""),
    "separators": ("blank_rows", ",,,"),
    "comment": ("comment_rows", "# checked"),
    "comment with a quote": ("comment_rows", '# Ann said,"later'),
    "header": ("repeated_header", "n,region,x,note"),
    "long": ("broken", "{n}.5,north,7.5,ok,more"),
    "open in the middle": ("broken", '{n}.5,"north,7.5,ok'),
    "open at the end": ("broken", '{n}.5,north,7.5,"ok'),
}
ARFF_LINES = {
    "plain": ("row", "{n}.5,north,7.5,ok"),
    "at": ("row", "{n}.5,@north,7.5,@data"),
    "tabs": ("row", "{n}.5\tnorth\t7.5\t'o k'"),
    "spaces": ("row", '{n}.5 "north, far"  ? ok'),
    "commented": ("row", "{n}.5,north,7.5,'5 %' % it's, fine"),
    "blank": ("blank_rows", " "),
    "comment": ("comment_rows", "% it's 1.5,north,7.5,ok"),
    "long": ("broken", "{n}.5,north,7.5,ok,more"),
    "open": ("broken", "{n}.5,'north,7.5,ok"),
}
ARFF_HEADER = [
    "@relation r",
    *(f"@attribute {name} string" for name in ("n", "region", "x", "note")),
    "@data",
]


def read_as_advised(content):
    """The reading, and the lines that one error advised to skip."""
    try:
        return read(content), []
    except InvalidArgument as error:
        assert error.remedies[0].option == "skip_rows"
        skipped = list(map(int, error.remedies[0].values))
        return read(content, skip_rows=skipped), skipped


def assert_every_line_is_accounted_for(header, sorts, written, ending):
    lines = [written[sort][1].format(n=n) for n, sort in enumerate(sorts)]
    fates = [written[sort][0] for sort in sorts]
    reading, skipped = read_as_advised("\n".join([*header, *lines, ""]).replace("\n", ending))
    assert skipped == [len(header) + 1 + n for n, fate in enumerate(fates) if fate == "broken"]
    assert cells_of(reading.frame)["n"] == [n + 0.5 for n, fate in enumerate(fates) if fate == "row"]
    left_out = (re.match(r"left out (\d+)", finding.message) for finding in reading.findings)
    counts = {code: int(match[1]) for code, match in zip(codes_of(reading), left_out, strict=True) if match}
    assert counts == Counter(fate for fate in fates if fate not in ("row", "broken"))


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(list(CSV_LINES)), max_size=8),
    st.sampled_from([1, 30, 150]),
    st.sampled_from(["\n", "\r\n"]),
)
@example(["open at the end", "blank"], 150, "\n")
@example(["open at the end", "quoted"], 150, "\n")
def test_every_line_of_a_csv_file_is_accounted_for(sorts, rows_before, ending):
    sorts = ["plain"] * rows_before + sorts + ["plain"] * 9
    assert_every_line_is_accounted_for(["n,region,x,note"], sorts, CSV_LINES, ending)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(list(ARFF_LINES)), max_size=8), st.sampled_from(["\n", "\r\n"]))
def test_every_line_of_an_arff_file_is_accounted_for(sorts, ending):
    assert_every_line_is_accounted_for(ARFF_HEADER, [*sorts, "plain"], ARFF_LINES, ending)


@pytest.mark.parametrize("rows", [240, 30_000])
@pytest.mark.parametrize("separator", [",", ";", ", "])
def test_skipping_a_line_with_an_open_quote_keeps_the_rows_below_it(rows, separator):
    lines = [separator.join([f"{n}.5", "far" * 60, "7.5"]) for n in range(rows)]
    lines[49] = lines[49].replace("far", '"far', 1)
    content = "\n".join([separator.join(["n", "region", "y"]), *lines])
    with pytest.raises(InvalidArgument, match="line 51 opens a quote"):
        read(content)
    reading = read(content, skip_rows=[51])
    assert reading.frame.row_count == rows - 1
    batches = conform(conformer_of(reading, "y"), content, skip_rows=[51])
    assert sum(batch.inputs.row_count for batch in batches) == rows - 1


def test_two_stray_quotes_that_pair_up_lose_no_row_between_them():
    content = 'x,name,y\n1,a,2\n3,"b,4\n5,c,6\n7,d,8"\n9,e,1\n'
    reading, skipped = read_as_advised(content)
    assert (skipped, cells_of(reading.frame)["x"]) == ([3], [1, 5, 7, 9])


def test_an_open_quote_in_a_lone_column_is_refused():
    with pytest.raises(InvalidArgument, match="line 3 opens a quote"):
        read('review\ngood\n"bad\nfine\npoor\n')


@pytest.mark.parametrize("between", [",", ", ", "\t", "\t ", " "])
def test_quoted_cells_of_several_lines_are_read_in_any_dialect(between):
    rows = [
        ["x", "note", "y"],
        *([f"{n}.5", '"one\nand ""two"""' if n % 2 else '"a b"', "7"] for n in range(8)),
    ]
    reading = read("".join(between.join(row) + "\n" for row in rows), separator=between[0])
    assert cells_of(reading.frame)["note"] == ["a b", 'one\nand "two"'] * 4


def test_skipping_a_row_of_several_lines_skips_them_all():
    content = 'x,note\n1,a\n2,"one, two\nthree"\n3,b\n'
    assert cells_of(read(content, skip_rows=[3]).frame)["x"] == [1, 3]


def test_a_file_in_which_every_line_leaves_a_quote_open_is_refused():
    with pytest.raises(InvalidArgument, match="over 1,000 lines leave a quote open"):
        read("a,b\n" + '1,"x\n' * 1100, skip_rows=[-1])


def test_arff_rows_may_start_with_an_at_sign():
    content = "@relation r\n@attribute user {@ann,bob}\n@attribute x real\n@data\n@ann,1\nbob,2\n@ann,3\n"
    reading = read(content)
    assert (cells_of(reading.frame)["user"], reading.findings) == (["@ann", "bob", "@ann"], [])


def test_a_nominal_attribute_is_a_category_unless_an_option_says_otherwise():
    header = (
        "@relation r\n@attribute zone {1,2,3}\n@attribute wet {TRUE,FALSE}\n@attribute share real\n@data\n"
    )
    content = header + "1,TRUE,5%\n?,FALSE,6% % checked\n3,TRUE,7%\n"
    reading = read(content)
    assert kinds_of(reading) == {"zone": "category", "wet": "boolean", "share": "number"}
    assert cells_of(reading.frame)["zone"] == ["1", None, "3"]
    assert cells_of(reading.frame)["share"] == [5, 6, 7]
    as_number = read(content, kinds={"zone": "number"})
    assert (
        kinds_of(as_number)["zone"]
        == kinds_of(read(content, like=as_number.frame.fields))["zone"]
        == "number"
    )


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("@attribute b real\n@data\n1,2\n{0 1, 1 2}\n", "sparse"),
        ("@attribute bag relational\n@attribute b real\n@end bag\n@data\n1,'2\\n3'\n", "relational"),
    ],
)
def test_arff_that_is_no_plain_table_is_refused_by_name(rest, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read("@relation r\n@attribute a real\n" + rest)
