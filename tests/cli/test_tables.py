import csv
import io
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp import InputError

X = [[3, 3.5], [4.25, 3], [1, -1.5], [0.5, 2]]
ROWS = "3,3.5,1\n4.25,3,1\n1,-1.5,-1\n0.5,2,-1\n"
TABLE = "a,b,kind\n" + ROWS
SEMICOLONS = TABLE.replace(",", ";")
LABEL_FIRST = "Kind,a,b\n1,3,3.5\n1,4.25,3\n-1,1,-1.5\n-1,0.5,2\n"


def prefixed(cells):
    return "".join(f"{cell},{line}\n" for cell, line in zip(cells, TABLE.splitlines(), strict=True))


SAME = {
    "no header": (ROWS, {}),
    "byte-order mark": ("\ufeff" + ROWS, {}),
    "old Mac line ends": (TABLE.replace("\n", "\r"), {}),
    "decimal commas": (SEMICOLONS.replace(".", ","), {}),
    "aligned with spaces": (ROWS.replace(",", "   "), {}),
    "empty rows": (TABLE.replace("\n", "\n\n , ,\n"), {}),
    "empty margin": (prefixed([""] * 5), {}),
    "spellings of a label": ("3,3.5,+1\n4.25,3,1.0\n1,−1.5,-1\n0.5,2,-1e0\n", {}),
    "title with separators": ("Survey, 3, 2024; final\n" + TABLE, {}),
    "title with the other separator": ("Survey, March, 2024\n" + SEMICOLONS.replace(".", ","), {}),
    "title and no header": ("Survey\n" + ROWS, {}),
    "details above": ("Rows,4\nColumns,3\nVersion,1\nSeed,7\nYear,2024\nRuns,2\n" + TABLE, {}),
    "commented header": ("# a,b,kind\n" + ROWS, {"label": "kind"}),
    "header of pandas": ("0,1,2\n" + ROWS, {}),
    "header of years": ("2019,2020,kind\n" + ROWS, {}),
    "header of wavelengths": ("400.5,410.5,class\n" + ROWS, {}),
    "header shown by --label": ("400.5,410.5,kind\n" + ROWS, {"label": "kind"}),
    "header shown by --header": ("7,5,3\n" + ROWS, {"header": True}),
    "header with one number": ("a,2020,kind\n" + ROWS, {}),
    "header with a class's name": ("a,b,1\n" + ROWS, {}),
    "header over two lines": ('"a\n(cm)",b,kind\n' + ROWS, {}),
    "unnamed index": (prefixed(["", 7, 2, 5, 0]), {}),
    "index read back": (prefixed(["Unnamed: 0", 0, 1, 2, 3]), {}),
    "row names": (prefixed(["", *"pqrs"]), {}),
    "R's row names": ('"a" "b" "kind"\n"7" 3 3.5 1\n"2" 4.25 3 1\n"9" 1 -1.5 -1\n"4" 0.5 2 -1\n', {}),
    "R's row numbers, unquoted": (prefixed(["", 1, 2, 3, 4])[1:], {}),
    "R's row names, unquoted": (prefixed(["", *"pqrs"])[1:], {"header": True}),
    "doubled tabs": ("3\t3.5\t1\n4.25\t\t3\t1\n\t1 \t-1.5\t-1\t\n0.5\t2\t\t-1\n", {"separator": " "}),
    "ignored column with gaps": (prefixed(["id", "p", "", "r", "s"]), {"ignore": ["ID"]}),
    "ignored empty column": ("a,b,kind,notes\n" + ROWS, {"ignore": [4]}),
    "label by name": (LABEL_FIRST, {"label": "KIND"}),
    "label by position": (LABEL_FIRST, {"label": 1}),
    "label from the end": (LABEL_FIRST, {"label": -3}),
    "skipped lines": ("9,9,1\n" + ROWS, {"skip": 1}),
    "named encoding": (TABLE.encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_a_table_is_the_same_however_it_is_saved(read, content, options):
    data = read(content, **options)
    assert (data.X.tolist(), data.y.tolist()) == (X, [1, 1, -1, -1])


REFUSED = {
    "empty": ("\n \n", {}, "empty"),
    "only separators": (",,\n,,\n", {}, "no data"),
    "only a header": ("a,b,kind\n", {}, "no data below line 1"),
    "one column": ("1\n2\n", {}, "two columns"),
    "one class": ("1,2,p\n3,4,p\n", {}, "only one class"),
    "three classes": ("0,1,p\n2,3,q\n4,5,r\n", {}, "line 1 .* third class"),
    "footer": (TABLE + "Total,7,0\n", {}, r"line 6, column 1 \('a'\): 'Total'"),
    "short footer": (TABLE + "\nEnd of report\n", {}, "line 7, column 1"),
    "footer of numbers": (TABLE + "8.75,7,sum\n", {}, "line 6, column 3.*3 classes"),
    "second header": (TABLE + TABLE, {}, "line 6, column 1"),
    "long row": (TABLE + "1,2,1,5\n", {}, "line 6, column 4"),
    "short first row": ("1,2\n" + ROWS, {}, "line 1"),
    "first row all missing": ("n/a,n/a,1\n" + ROWS, {}, "line 1, column 1"),
    "first row with a bad label": ("5,8,l\n" + ROWS, {}, "line 1 .*--header"),
    "first row in another separator": ("5;8;1\n" + ROWS, {}, "line 1"),
    "bad first row of a lone class": ("1,oops,p\n2,3,q\n4,5,q\n", {}, "line 1, column 2"),
    "remark below the header": ("a,b,kind\nremark\n" + ROWS, {}, "line 2"),
    "header too short": ("a,kind\n" + ROWS, {}, "line 1.*header"),
    "labels all missing": ("a,b,c,kind\n" + ROWS, {}, "line 2, column 4"),
    "missing label": ("1,2,1\n3,4,?\n5,6,1\n", {}, "line 2, column 3"),
    "underscore": (TABLE + "1_0,2,1\n", {}, "line 6, column 1"),
    "overflow": (TABLE + "1,1e999,1\n", {}, "line 6, column 2"),
    "thousands or decimals": ("1,234;1\n5;-1\n", {}, "line 1, column 1: '1,234' is ambiguous"),
    "points that may group": ("950;1\n1.200;-1\n", {}, "line 2, column 1: '1.200' is ambiguous.*--decimal"),
    "points that may group, in tabs": ("2.450\t1\n1.234\t-1\n", {}, "'2.450' is ambiguous"),
    "points that may group, in commas": ("950,1\n1.200,-1\n", {}, "'1.200' is ambiguous"),
    "header short of the label's name": ("a,b\n3,3,1\n4,3,1\n1,1,-1\n", {}, "line 1.*fits neither"),
    "doubled tabs": ("3\t3\t1\n1\t1\t2\n0\t1\t1\n4\t\t3\t1\n", {}, "--separator space"),
    "both marks": ("1,5;1\n2,5;1\n3.5;-1\n", {}, "line 3, column 1: '3.5' is ambiguous"),
    "unnamed column": (prefixed(["", 1, 1, 2, 2]), {}, "column 1.*no name"),
    "label left first": ("kind,a,b\np,1,2\nq,3,4\n", {}, "--label 1"),
    "unknown label": (TABLE, {"label": "sort"}, "'sort' names no column.*'kind'"),
    "label first, last in two values": ("a,b,c\np,1,2\nq,3,4\n", {}, "--label 1 or --label 3"),
    "class first, last an indicator": ("class,a,b\n1,5,0\n2,6,1\n", {}, "--label 1 or --label 3"),
    "label 0": (TABLE, {"label": 0}, "position from 1"),
    "label twice": ("k,a,k\n" + ROWS, {"label": "k"}, "columns 1 and 3"),
    "name or position": ("0,1,2\n" + ROWS, {"label": 2, "header": True}, "ambiguous.* -2 .* -1"),
    "unclosed quote": ('"Survey\n' + TABLE, {}, "line 1 .*quote"),
    "another encoding": (ROWS.encode() + b"1,2,\xe9\n", {}, "line 5 .*--encoding"),
    "a NUL": (ROWS + "1,2\0,1\n", {}, "line 5 holds a NUL"),
    "unknown encoding": (TABLE, {"encoding": "klingon"}, "klingon"),
    "option for LIBSVM": (TABLE, {"zero_based": True}, "--zero-based"),
}


@pytest.mark.parametrize(("content", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_named_by_its_place(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("1.200", ",", 1200),
        ("1.200", ".", 1.2),
        ("0.200", None, 0.2),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1\u202f234,5", None, 1234.5),
        ("－１２．５", None, -12.5),
    ],
)
def test_thousands_are_read_only_once_the_decimal_mark_is_known(read, cell, decimal, value):
    assert read(f"{cell};p\n5;q\n", decimal=decimal).X[0, 0] == value


def test_three_decimals_between_commas_are_decimals(read):
    assert read("1.200,5,p\n2.450,7,q\n").X.tolist() == [[1.2, 5], [2.45, 7]]


def test_all_that_is_not_data_is_noted(read):
    data = read("Survey\n\n" + prefixed(["", 0, 1, 2, 3]))
    assert data.lines.tolist() == [4, 5, 6, 7]
    assert all(part in " ".join(data.notes) for part in ("line 1 as a title", "Header on line 3", "unnamed index"))


def test_a_feature_that_counts_the_rows_is_noted(read):
    assert "--ignore 1" in read("".join(f"{row},{row % 3},{row % 2}\n" for row in range(8))).notes[-1]


def test_a_fault_far_below_the_top_has_its_line(read):
    with pytest.raises(InputError, match="line 4002, column 2"):
        read(TABLE + ROWS * 999 + "1,x,1\n")


points = st.integers(1, 4).flatmap(
    lambda width: st.lists(st.lists(st.integers(-99, 99), min_size=width, max_size=width), min_size=2, max_size=7)
)
styles = st.fixed_dictionaries(
    {
        "marks": st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
        "classes": st.sampled_from(
            [(0, 1), (-1, 1), ("猫", "犬"), ("a, b", "c; d"), ("NA", "été"), ("class 1", "class 2")]
        ),
        "top": st.sampled_from([0, 1, 2]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "end": st.sampled_from(["\n", "\r\n"]),
        "pad": st.sampled_from(["", " "]),
        "trailing": st.booleans(),
    }
)


def saved(rows, marks, classes, top, quoting, end, pad, trailing):
    body = [[*(str(cell).replace(".", marks[1]) for cell in row), classes[k % 2]] for k, row in enumerate(rows)]
    above = [["Results, part 2; final"], [*(f"x{k}" for k in range(len(rows[0]))), "kind"]][2 - top :]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=marks[0], quoting=quoting, lineterminator=end)
    writer.writerows([f"{pad}{cell}{pad}" for cell in row] + [""] * trailing for row in above + body)
    return text.getvalue()


@given(points, styles)
def test_any_style_of_saving_keeps_the_numbers(read, rows, style):
    expected = (np.array(rows) / 4).tolist()
    data = read(saved(expected, **style))
    assert data.X.tolist() == expected
    assert data.y.tolist() == [style["classes"][k % 2] for k in range(len(rows))]


@given(points, styles, st.sampled_from(["", "oops", "nan", "5kg", "?"]), st.data())
def test_a_damaged_cell_never_loses_its_row(read, rows, style, damage, data):
    cells = (np.array(rows * 3) / 4).tolist()
    row = data.draw(st.integers(0, len(cells) - 1))
    cells[row][data.draw(st.integers(0, len(cells[0]) - 1))] = damage
    with pytest.raises(InputError, match=rf"line {row + 1 + style['top']}\b"):
        read(saved(cells, **style))


def test_cells_are_not_held_as_python_s_strings(read):
    text = "".join(",".join(f"{row}.{k}5" for k in range(10)) + f",{row % 2}\n" for row in range(5000))
    read(TABLE)  # so that no import is counted
    tracemalloc.start()
    try:
        assert read(text).X.shape == (5000, 10)
        assert tracemalloc.get_traced_memory()[1] < 5000 * 10 * 100
    finally:
        tracemalloc.stop()
