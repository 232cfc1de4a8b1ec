"""Where a table lies in a text file, which of its lines are rows, and what its bytes spell."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backprop.errors import InvalidArgument
from tests.tables.helpers import assert_same, cells_of, codes_of, conform, conformer_of, following, read


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def message_of(reading, code):
    return next(finding.message for finding in reading.findings if finding.code == code)


@pytest.mark.parametrize("options", [{}, {"header": True}, {"targets": ["wage"]}])
@pytest.mark.parametrize("first", ["1. Single", "2. Married"])
def test_the_header_that_r_writes_is_no_title(first, options):
    labels = [first, *["2. Married", "3. Widowed"] * 4]
    rows = (f'"{7 * row}",{20 + row},"{label}",{row}.5' for row, label in enumerate(labels))
    reading = read(lines('"","age","status","wage"', *rows), **options)
    assert [column.name for column in reading.columns][1:] == ["age", "status", "wage"]
    assert cells_of(reading.frame)["age"] == list(range(20, 29))


@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        ("n,Tea?,Rank,,Age", ",Response,Fig,Plum,Response", ["n", "Tea?", "Rank Fig", "Rank Plum", "Age"]),
        ("n,tea,a,a,b", ",,mean,sum,mean", ["n", "tea", "a mean", "a sum", "b"]),
        (",,2023,,2024", "n,tea,low,high,low", ["n", "tea", "2023 low", "2023 high", "2024"]),
        ("n,tea,low,high,age", "count,,kg,kg,years", ["n", "tea", "low", "high", "age"]),
    ],
)
def test_two_header_rows_give_one_name_to_each_column(upper, lower, names):
    reading = read(
        lines(upper, lower, *(f"{n * n % 7},{'yes' if n % 2 else 'no'},1.5,{n}.5,3{n % 3}" for n in range(8)))
    )
    assert ([column.name for column in reading.columns], reading.frame.row_count) == (names, 8)


def test_names_that_look_like_values_of_another_sort_are_names():
    reading = read(lines("land,2020-01-31,2020-02-29", "A,1.5,2", "B,4,5", "A,4,6"))
    assert [column.name for column in reading.columns] == ["land", "2020-01-31", "2020-02-29"]


@pytest.mark.parametrize("rows_before", [3, 150])
def test_a_commented_out_row_is_left_out_but_data_that_starts_alike_is_not(rows_before):
    rows = [f"{row}.5,{row % 3}" for row in range(rows_before)]
    reading = read(lines("x,y", *rows, "# 0.5,1", "#0.5,2", "#N/A,2", "7.5,1"))
    assert cells_of(reading.frame)["x"][rows_before:] == [None, 7.5]
    assert message_of(reading, "comment_rows") == (
        f"left out 2 lines starting with #, the first on line {rows_before + 2}"
    )
    colours = ["red", "#FF0000", "red", "#00FF00"]
    assert cells_of(read(lines("c,y", *(f"{c},1.5" for c in colours))).frame)["c"] == colours


@settings(max_examples=40)
@given(st.lists(st.sampled_from([2, 3, 3, 3, 3, 5]), min_size=4, max_size=12), st.sampled_from([0, 120]))
def test_rows_may_leave_off_or_add_empty_last_cells(widths, regular):
    widths = [3] * (regular + 1) + widths + [3]
    rows = [[f"{n}.5", f"{n % 4}.25", "late" if width == 3 else "", "", ""] for n, width in enumerate(widths)]
    uneven = read(
        lines("x,y,note", *(",".join(row[:width]) for row, width in zip(rows, widths, strict=True)))
    )
    assert_same(uneven, read(lines("x,y,note", *(",".join(row[:3]) for row in rows))))


def test_most_of_a_row_may_be_left_off_where_others_do_so():
    reading = read(lines("n,a,b,c,d", "1.5,x", "2.5,x,y,z,w", "3.5,y", "4.5,y", "5.5,x,y", "6.5,y"))
    assert cells_of(reading.frame)["b"] == [None, "y", None, None, "y", None]


def test_apostrophes_quote_only_where_they_always_close():
    quoted = read(lines("'a, b',1.5", "'it\\'s',2.5", "plain,3.5", "'a, b',4.5"), header=False)
    assert cells_of(quoted.frame)["0"] == ["a, b", "it's", "plain", "a, b"]
    towns = ["'s-Hertogenbosch", "'t Zand", "'s-Hertogenbosch", "Ede"]
    assert cells_of(read(lines("town,x", *(f"{town},1.5" for town in towns))).frame)["town"] == towns


def test_broken_bytes_in_utf8_are_replaced_and_counted():
    towns = ["Zürich", "東京", "Genève", "Málaga", "Kraków", "São Paulo", "Москва"]
    content = lines("town,x", *(f"{town},1.5" for town in towns * 2)).encode()
    reading = read(content.replace("京".encode(), b"\xe4\xba?", 1))
    assert cells_of(reading.frame)["town"] == ["Zürich", "東\ufffd\ufffd?", *towns[2:], *towns]
    assert "2 broken bytes" in message_of(reading, "broken_bytes")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["España", "Málaga"]),
        ("cp1252", ["in £", "in $"]),
        ("gbk", ["北京市", "上海市"]),
        ("cp949", ["서울특별시", "부산광역시"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp932", ["東京", "名古屋"]),
        ("utf-16-le", ["Zürich", "Bern"]),
    ],
)
def test_a_few_words_among_many_numbers_tell_the_encoding(encoding, words):
    content = lines("town,x,y", *(f"{words[n % 2]},{n / 7},{n / 3}" for n in range(40)))
    assert cells_of(read(content.encode(encoding)).frame)["town"][:2] == words


def test_the_guess_is_stated_and_a_file_without_one_is_refused_with_the_option():
    reading = read(lines("town,x", "Москва,1.5", "Казань,2.5").encode("cp1251"))
    assert message_of(reading, "encoding") == "guessed that the text is in Windows-1251"
    with pytest.raises(InvalidArgument) as refusal:
        read(bytes(range(256)) * 9)
    assert refusal.value.remedies[0].option == "encoding"


def test_utf8_that_is_padded_with_zero_bytes_is_read():
    content = lines("town,x", "Zürich,1.5", "Bern,2.5") + "\0" * 500
    assert cells_of(read(content).frame)["town"] == ["Zürich", "Bern"]


def test_the_first_accent_may_come_megabytes_into_a_file():
    content = lines("town,x", *[f"{'Bern ' * 200},1.5"] * 5000, "Zürich,2.5").encode("cp1252")
    reading = read(content, kinds={"town": "category"})
    assert cells_of(reading.frame)["town"][-1] == "Zürich" and "encoding" in codes_of(reading)


@pytest.mark.parametrize("rows_before", [1, 300])
@pytest.mark.parametrize("cell", ["x", '"x\n'])
def test_a_huge_cell_is_refused_with_its_line(rows_before, cell):
    content = lines(
        "a,b", *["1.5,word"] * rows_before, f"2.5,{cell}{('x' * 999 + cell[2:]) * 14_000}", "3.5,word"
    )
    with pytest.raises(InvalidArgument, match=f"line {rows_before + 2} has over 4,194,304 characters"):
        read(content)


def test_quotes_in_tab_separated_text_that_quotes_nothing_are_text():
    texts = ["hi", '"Are you there', "hi", '"Yes" she said']
    reading = read(lines("x\tsms", *(f"1.5\t{text}" for text in texts)), kinds={"sms": "category"})
    assert cells_of(reading.frame)["sms"] == texts


def test_arff_may_have_texts_accents_comments_and_stray_spaces():
    attributes = ["@attribute 'the town' string", "@ATTRIBUTE wet{yes,no}", "@attribute x real"]
    rows = ["'Zürich, ZH', yes,1.5", "% it's, 'odd", "'l\\'Isle',\tno,?", "'Zürich, ZH',no,2,"]
    assert cells_of(read(lines("% by, 'Ann", "@relation r", *attributes, "@data", *rows)).frame) == {
        "the town": ["Zürich, ZH", "l'Isle", "Zürich, ZH"],
        "wet": ["yes", "no", "no"],
        "x": [1.5, None, 2],
    }


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (["Price,Close,Low", "Ticker,ACME,ACME"], ["Close", "Low"]),
        (["Ticker,ACME,ACME", "Price,Close,Low"], ["ACME Close", "ACME Low"]),
        ([",ACME,ACME", ",Close,Low"], ["ACME Close", "ACME Low"]),
    ],
)
def test_pandas_names_its_index_in_a_row_below_two_of_names(header, names):
    reading = read(lines(*header, "Date,,", *(f"2024-01-{day},{day}.5,{day}.25" for day in range(10, 30))))
    assert [column.name for column in reading.columns] == ["Date", *names]
    assert reading.frame.row_count == 20


@pytest.mark.parametrize("rows", [300, 50_000])
def test_one_error_gives_every_line_of_the_wrong_width(rows):
    body = [f"{'Ann ' * 25},{row}.5,a" for row in range(rows)]
    for row in (150, 200, rows - 5):
        body[row] = "Smith, Jr.,1.5,a"
    with pytest.raises(InvalidArgument, match=r"line 152 has 4 cells.*2 later lines") as refusal:
        read(lines("name,x,y", *body))
    assert read(lines("name,x,y", *body), **following(refusal.value.remedies[:1])).frame.row_count == rows - 3


@pytest.mark.parametrize(
    "sentences",
    [
        ["what a lovely day", "you stupid idiot"],
        ["what a day", "you stupid idiot", "call me back", "not at all"],
        ["I paid 20 for it", "it came 3 days late, and broken", "fine"],
    ],
)
def test_a_lone_column_of_sentences_is_not_split_at_spaces(sentences):
    content = pd.DataFrame({"text": sentences}).to_csv(index=False)
    assert [field.name for field in read(content).frame.fields] == ["text"]
    conformer = conformer_of(read(lines("text,y", "a,1", "b,2")), "y")
    for saved in (content, lines("text", *sentences)):
        (part,) = conform(conformer, saved, keep=["text"])
        (kept,) = part.kept
        assert kept.texts == sentences


@pytest.mark.parametrize(
    "review",
    ["Well.\nFirst, it broke, twice.\nThen\nagain, no", "Red,\nblue,\nsweet,\nyou", "So\na, b\nc, d\ne, f"],
)
def test_a_quoted_text_of_several_lines_is_no_stray_quote(review):
    content = pd.DataFrame({"text": ["good", review, "bad"], "stars": [5, 2, 1]}).to_csv(index=False)
    assert cells_of(read(content).frame)["stars"] == [5, 2, 1]


@pytest.mark.parametrize("between", [",", ", "])
def test_a_stray_quote_is_refused_in_a_table_of_two_columns(between):
    content = lines("name,n", "a,1", '"b,2', "c,3", "d,4", 'e",5', "f,6").replace(",", between)
    with pytest.raises(InvalidArgument, match="line 3 opens a quote"):
        read(content)


def test_a_title_that_is_the_targets_name_does_not_make_one_column():
    content = lines("Sales", "First quarter", "region,sales", "north,1", "south,2", "west,3")
    assert cells_of(read(content, targets=["sales"]).frame)["sales"] == [1, 2, 3]


@pytest.mark.parametrize(
    "content",
    [
        "# Column indices are zero-based\n#\n0 0:0.5 1:2\n1 0:1e-05 1:3 # a note\n",
        "0\t1:0.5\t2:0\n1\t1:1.5\t2:1\n",
        "1 3:0.5\n0 1:0.5 2:1\n",
        "1\n1,2 qid:4 1:0.5\n 2:1\n",
        "1 " + " ".join(f"{index}:1.5e-3" for index in range(9000)),
    ],
    ids=["comments", "tabs", "one feature", "several labels", "one long line"],
)
def test_libsvm_is_refused_by_name_in_any_form(content):
    with pytest.raises(InvalidArgument, match="LibSVM"):
        read(content)


def test_numbers_beside_times_of_day_are_not_libsvm():
    assert read("1\t08:30\t17:00\n2\t09:15\t17:45\n").frame.row_count == 2
