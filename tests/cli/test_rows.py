"""--drop-incomplete and --classes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp import InputError

ROWS = [[5, "red", 7.5, "p"], [6, "blue", 1, "q"], [8, "red", 2, "p"], [3, "blue", 9, "q"], [4, "red", 6, "p"]]
THREE_CLASSES = "a,colour,kind\n1,red,cat\n2,blue,dog\n3,green,sea lion\n4,red,cat\n,blue,sea lion\n"


def saved(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@given(
    st.integers(0, 4),
    st.integers(0, 3),
    st.sampled_from(["", "?", "NA", "n/a", "NaN", "NULL", "#N/A"]),
    st.sampled_from(["", "a,colour,b,kind\n"]),
)
def test_an_incomplete_row_is_an_error_or_is_dropped_and_counted(read, row, column, marker, header):
    rows, line = [list(cells) for cells in ROWS], row + 1 + bool(header)
    rows[row][column] = marker
    with pytest.raises(InputError, match=f"line {line}, column {column + 1}.*--drop-incomplete"):
        read(header + saved(rows))
    data, clean = read(header + saved(rows), drop_incomplete=True), read(saved(ROWS[:row] + ROWS[row + 1 :]))
    assert (data.X.tolist(), data.y.tolist()) == (clean.X.tolist(), clean.y.tolist())
    assert data.notes[-1] == f"Dropped 1 incomplete row of 5: line {line}."


def test_a_first_row_of_gaps_is_not_the_header(read):
    data = read("a,b,kind\nNA,NA,NA\n5,7,p\n6,8,q\n", drop_incomplete=True)
    assert (data.names, data.notes[-1]) == (("a", "b"), "Dropped 1 incomplete row of 3: line 2.")


def test_the_last_column_may_be_mostly_blank(read):
    assert read("a,b,kind\n1,2,\n2,3,\n3,1,\n3,4,p\n5,6,q\n", drop_incomplete=True).lines.tolist() == [5, 6]


def test_libsvm_rows_are_chosen_too(read):
    data = read("1 1:5\n2 1:nan\n3 1:6\n2 2:7\n", classes=[1, 2], drop_incomplete=True)
    assert (data.X.toarray().tolist(), data.lines.tolist()) == ([[5, 0], [0, 7]], [1, 4])


def test_two_classes_are_chosen_before_anything_else_is_read(read):
    data = read(THREE_CLASSES, classes=["dog", "cat"])
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 0, 1], [2, 1, 0], [4, 0, 1]], ["cat", "dog", "cat"])
    assert "left out 2 rows" in data.notes[-1]


def test_a_class_is_a_number_however_it_is_spelt(check):
    record = check("x,y\n-1,-1\n1,1.0\n7,2\n9,2\n", "--classes -1 +1 --json")[1]
    assert (record["objective"], record["data"]["classes"]) == (pytest.approx(1 / 2), [-1, 1])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (THREE_CLASSES.replace("\n,", "\n5,"), {}, "--classes cat 'sea lion'"),
        (THREE_CLASSES, {"classes": ["cat", "Dog"]}, "--classes Dog: no row.*'dog'"),
        (THREE_CLASSES, {"classes": ["cat", "cat"]}, "two different"),
        ("a,b,kind\n1,?,p\n2,?,q\n", {"drop_incomplete": True}, "--ignore 2"),
        ("a,b,kind\n1,?,p\n?,2,q\n", {"drop_incomplete": True}, "every row is incomplete"),
        ("a,b,kind\n1,?,p\n3,2,q\n", {"drop_incomplete": True}, "only one class.*incomplete"),
        ("a,b,kind\n1,inf,p\n3,2,q\n", {"drop_incomplete": True}, "not a finite number"),
    ],
)
def test_a_choice_that_fails_says_what_would_mend_it(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)
