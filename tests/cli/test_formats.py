"""Workbooks, ARFF, MATLAB and NumPy files."""

import datetime
import io
import tracemalloc

import numpy as np
import openpyxl
import pytest
from scipy import sparse
from scipy.io import savemat

from svmqp import InputError
from svmqp.inputs import dense

X, Y = np.array([[3, 1.234], [4.25, 3], [1, -1.5], [0.5, 0]]), np.array([1, 1, -1, -1])
ROWS = [["a", "b", "kind"], *np.column_stack([X, Y]).tolist()]
ARFF = "@relation toy\n@attribute a real\n@attribute b numeric\n@attribute kind {-1,1}\n@data\n" + "".join(
    f"{a},{b},{y}\n" for (a, b), y in zip(X, Y, strict=True)
)


def workbook(hidden=(), **sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def matlab(**variables):
    savemat(content := io.BytesIO(), variables)
    return content.getvalue()


def archive(**variables):
    np.savez(content := io.BytesIO(), **variables)
    return content.getvalue()


SAME = {
    "sheet": ("a.xlsx", workbook(data=ROWS), {}),
    "sheet with a title and a margin": ("a.XLSX", workbook(data=[["Survey"], [], *([None, *r] for r in ROWS)]), {}),
    "sheet after notes": ("a.xlsx", workbook(["old"], notes=[["From 2024"]], old=ROWS[:4], data=ROWS), {}),
    "sheet by name": ("a.xlsx", workbook(old=ROWS[:4], data=ROWS), {"sheet": "Data"}),
    "numbers stored as text": ("a.xlsx", workbook(data=[list(map(str, row)) for row in ROWS]), {}),
    "text with a decimal comma": ("a.xlsx", workbook(data=[*ROWS[:4], ["0,5", 0, -1]]), {"decimal": ","}),
    "cell with an error": ("a.xlsx", workbook(data=[*ROWS, [1, "#DIV/0!", 1]]), {"drop_incomplete": True}),
    "workbook with no suffix": ("a", workbook(data=ROWS), {"format": "xlsx"}),
    "arff": ("a.arff", ARFF, {}),
    "arff with no suffix": ("a", "% notes\n\n" + ARFF, {}),
    "arff as typed": (
        "a.arff",
        "\ufeff" + ARFF.upper().replace(" ", "\t").replace(",", ", ").replace("\n", "\r\n"),
        {},
    ),
    "arff with fractions as integers": ("a.arff", ARFF.replace("real", "integer"), {}),
    "arff with a sparse row": ("a.arff", ARFF.replace("0.5,0.0,-1", "{0 0.5}"), {}),
    "arff with remarks": ("a.arff", ARFF.replace("toy", "a toy").replace(" {-1,1}", "{ -1 , 1 } % sign"), {}),
    "arff with tabs and last commas": ("a.arff", ARFF.replace("3.0,1.234,1", "3.0\t1.234 1,"), {}),
    "arff with a gap": ("a.arff", ARFF + "1,?,1\n1,2,?\n", {"drop_incomplete": True}),
    "X and y among others": ("a.mat", matlab(X=X, y=Y[:, None], Xval=-X, yval=-Y), {}),
    "other names": ("a.mat", matlab(inst=sparse.csc_array(X), truth=Y, C=1, about="text"), {}),
    "names given": ("a.mat", matlab(X=-X, y=-Y, Xval=X, yval=Y), {"features": "xval", "label": "yval"}),
    "a column a point": ("a.mat", matlab(X=X.T, y=Y), {}),
    "struct": ("a.mat", matlab(data={"X": X, "y": Y}), {}),
    "one matrix": ("a.mat", matlab(data=np.column_stack([X, Y])), {}),
    "one matrix, label first": ("a.mat", matlab(data=np.column_stack([Y, X, Y])), {"label": 1, "ignore": [-1]}),
    "NaN": ("a.mat", matlab(X=[*X, [1, np.nan], [1, 1]], y=[*Y, 1, np.nan]), {"drop_incomplete": True}),
    "archive": ("a.npz", archive(X=[*X, [9, 9]], y=[*Y, 7]), {"classes": [1, -1]}),
}


@pytest.mark.parametrize(("name", "content", "options"), SAME.values(), ids=SAME)
def test_data_is_the_same_in_every_format(read, name, content, options):
    data = read(content, name, **options)
    assert (dense(data.X).tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


REFUSED = {
    "typo in a sheet": ("a.xlsx", workbook(data=[*ROWS, [], [1, "x", 1]]), {}, "row 7, column 2.*sheet 'data'"),
    "dates": ("a.xlsx", workbook(d=[ROWS[0], *([datetime.date.min, *r[1:]] for r in ROWS[1:])]), {}, "--ignore 1"),
    "formula never computed": ("a.xlsx", workbook(data=[*ROWS, [1, "=A2", 1]]), {}, "row 6, column 2.*missing"),
    "column never computed": ("a.xlsx", workbook(d=[[a, "=A1", y] for a, _, y in ROWS[1:]]), {}, "column 2.*formula"),
    "labels never computed": ("a.xlsx", workbook(d=[[*row, "=A1>2"] for row in ROWS[1:]]), {}, "column 4.*formula"),
    "text that may group": ("a.xlsx", workbook(data=[["950", 1], ["1.200", -1]]), {}, "'1.200' is ambiguous"),
    "text with another mark": ("a.xlsx", workbook(data=[ROWS[1], [1, "1.234,5", -1]]), {}, "--decimal"),
    "empty workbook": ("a.xlsx", workbook(), {}, "no sheet"),
    "unknown sheet": ("a.xlsx", workbook(data=ROWS), {"sheet": "x"}, "--sheet.*'data'"),
    "text as a workbook": ("a.xlsx", "1,2\n", {}, "--format"),
    "option for text": ("a.xlsx", workbook(data=ROWS), {"separator": ";"}, "--separator is for"),
    "arff gap": ("a.arff", ARFF + "% c\n1,?,1\n", {}, r"line 11, column 2 \('b'\).*--drop-incomplete"),
    "arff typo": ("a.arff", ARFF + "1,x,1\n", {}, "line 10"),
    "arff long row": ("a.arff", ARFF + "1,2,1,1\n", {}, "line 10"),
    "arff bad type": ("a.arff", ARFF.replace("numeric", "what"), {}, "line 3"),
    "arff long list, unclosed": ("a.arff", ARFF.replace("1}", ",".join(map(str, range(99)))), {}, "line 4"),
    "arff with no rows": ("a.arff", ARFF.partition("3.0")[0], {}, "no data"),
    "two candidates": ("a.mat", matlab(A=X, B=X, t=Y), {}, "--features A --label t, or --features B"),
    "labels too few": ("a.mat", matlab(X=np.column_stack([X, Y, Y]), y=Y[:3]), {}, r"'y' \(3\)"),
    "unknown variable": ("a.mat", matlab(X=X, y=Y), {"label": "t"}, "--label 't'"),
    "complex": ("a.mat", matlab(X=X * 1j), {}, "real numbers"),
    "infinite": ("a.mat", matlab(X=[*X, [1, np.inf]], y=[*Y, 1]), {}, "row 5, column 2 of 'X'"),
    "cut short": ("a.mat", matlab(X=X, y=Y)[:200], {}, "save -v7"),
    "pickled objects": ("a.npz", archive(X=X, y=Y.astype(object)), {}, "no objects"),
}


@pytest.mark.parametrize(("name", "content", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_named_in_every_format(read, name, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, name, **options)


def test_other_tables_in_a_workbook_are_noted(read):
    assert "--sheet test" in read(workbook(train=ROWS, test=ROWS), "a.xlsx").notes[0]


@pytest.mark.parametrize("kind", [object, str])
def test_matlab_labels_may_be_words(read, kind):
    species = np.array(["cat", "cat", "horse", "horse"], dtype=kind)
    assert read(matlab(meas=X, species=species), "a.mat").y.tolist() == species.tolist()


def test_arff_declares_which_columns_are_categories(read):
    head = "@relation r\n@attribute id string\n@attribute 'the zone' {1,2,3}\n@attribute flag {0,1}\n"
    data = read(head + "@attribute c {'é t',q}\n@data\nu,3,0,'é t'\nv,1,1,q\n", "a.arff")
    assert (data.X.tolist(), data.y.tolist()) == ([[0, 1, 0], [1, 0, 1]], ["é t", "q"])
    assert data.names == ("the zone=1", "the zone=3", "flag")


def test_arff_s_declared_values_are_taken_as_they_are_spelt(read):
    text = "@relation r\n@attribute k {1.1,1.10,NA,'?'}\n@attribute c {1,1.0}\n@data\n"
    text += "1.10,1\n1.1,1.0\nNA,1\n'?',1\n?,1\n"
    data = read(text, "a.arff", drop_incomplete=True, classes=["1", "1.0"])
    assert data.names == ("k=1.1", "k=1.10", "k=?", "k=NA")
    assert (data.X.argmax(axis=1).tolist(), data.y.tolist()) == ([1, 0, 3, 2], ["1", "1.0", "1", "1"])


@pytest.mark.parametrize("order", [("data", "styled"), ("styled", "data")])
def test_styled_cells_in_an_unused_sheet_take_no_memory(read, order):
    book, content = openpyxl.Workbook(), io.BytesIO()
    sheets = {name: book.create_sheet(name) for name in order}
    for row in ROWS:
        sheets["data"].append(row)
    for row in range(1, 400):
        sheets["styled"].cell(row, 16384).number_format = "0.0"
    book.save(content)
    tracemalloc.start()
    try:
        assert read(content.getvalue(), "a.xlsx").X.tolist() == X.tolist()
        assert tracemalloc.get_traced_memory()[1] < 400 * 16384 * 8 / 5
    finally:
        tracemalloc.stop()
