import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp import InputError, TooLargeError
from svmqp.cli.files import table


def column(cells):
    return "a,b,kind\n" + "".join(f"{k},{cell},{k % 2}\n" for k, cell in enumerate(cells))


words = st.sampled_from(["red", "dark blue", "none", "1st", "10-19", "猫", "a, b"])


@given(st.lists(st.tuples(words, st.integers(5, 99), words), min_size=4, max_size=9), st.sampled_from(",;\t"))
def test_text_becomes_the_indicators_that_pandas_makes(read, rows, separator):
    frame = pd.DataFrame(rows, columns=["p", "x", "q"])
    expected = np.column_stack([pd.get_dummies(frame.p), frame.x, pd.get_dummies(frame.q)])
    frame["kind"] = np.arange(len(rows)) % 2
    for header in (True, False):
        data = read(frame.to_csv(sep=separator, index=False, header=header))
        assert data.X.tolist() == expected.tolist()
        assert sum("indicator" in note for note in data.notes) == 2


@pytest.mark.parametrize("top", ["", "cap,smell,edible\n", "Mushrooms, 2024\ncap,smell,edible\n"])
def test_a_table_may_hold_only_words(read, top):
    data = read(top + "flat,foul,no\nbell,none,yes\nflat,none,yes\nbell,foul,no\n")
    assert data.X.tolist() == [[0, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 1, 0]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 2, "3O", 4], "line 4, column 2.*'3O' is not a number"),
        (["l", 2, 3, 4], "line 2, column 2.*'l' is not a number"),
        (["two", "four", "six", 8], "line 2, column 2.*--categorical 2"),
        (["5 kg", "7 kg", "5 kg", "9kg"], "amount"),
        (["$1.50", "$2", "-$3", "($4)"], "amount"),
        (["12%", "7.5%", "3 %", "1%"], "amount"),
        (["1 200", "3 400", "1 200", "9 000"], "amount"),
        (["2024-01-02", "2024-01-03", "2024-02-03", "2024-01-03"], "date"),
        (["red", "Red", "blue", "red"], "'red' is nearly 'Red'"),
        (list("abcdefghijkl"), "differs in nearly every row"),
    ],
)
def test_what_may_not_be_categories_is_refused_unless_asked_for(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(column(cells), drop_incomplete=True)
    assert read(column(cells), categorical="b").X.shape[1] == 1 + len(set(cells))


def test_indicators_are_named(check):
    assert check(column(["red", "blue", "blue"]), "--json")[1]["data"]["columns"] == ["a", "b=blue", "b=red"]


def test_too_many_indicators_are_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MOST_VALUES", 11)
    with pytest.raises(TooLargeError, match="--ignore 2"):
        read(column(["red", "blue", "green", "red"]))
