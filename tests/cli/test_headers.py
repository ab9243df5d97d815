import re

import pytest

from svmqp import InputError

ROWS = "1,3,3,0\n1,4,3,0\n-1,1,1,0\n-1,0,1,0\n"
DOUBTFUL = {
    "numbers over one class": "0,1,2,3\n" + ROWS,
    "numbers from 1 over one class": "1,2,3,4\n" + ROWS,
    "numbers that end in a class": "1,2,3\n5,7,3\n6,8,4\n9,1,4\n",
    "features and label numbered apart": "0,1,0\n5,7,0\n6,8,1\n9,1,1\n",
    "years and a class": "2019,2020,1\n5,7,1\n6,8,0\n9,1,0\n",
    "two numbers over fractions": "0,1\n0.5,1\n1.5,0\n2.5,0\n",
    "any numbers over one class": "10,20,30\n3,4,1\n5,6,1\n7,9,1\n",
    "a word over one class": "400,410,state\n5,7,1\n6,8,1\n",
    "words, and the name of a class": "colour,spam\nred,spam\nred,ham\nblue,ham\n",
}


@pytest.mark.parametrize("text", DOUBTFUL.values(), ids=DOUBTFUL)
def test_what_may_be_a_header_is_asked_about(read, text):
    with pytest.raises(InputError, match=r"line 1 may be a header.*--header.*--no-header"):
        read(text)
    assert read(text, header=False).lines[0] == 1


def test_a_lone_class_in_the_usual_coding_may_come_first(read):
    assert read("1,1,-1\n3,3,1\n4,3,1\n5,3,1\n").y.tolist() == [-1, 1, 1, 1]


def test_an_id_shows_the_header(read):
    assert read("id,400,410,state\nA,3,4,p\nB,5,6,q\n").X.tolist() == [[3, 4], [5, 6]]


def test_a_name_shows_the_header(check):
    assert check("0,1,2,3\n" + ROWS, "--label 0 --json")[1]["objective"] == pytest.approx(1 / 4)


def test_choosing_classes_does_not_make_a_header_data(read):
    with pytest.raises(InputError, match="may be a header"):
        read("0,1,2\n5,7,0\n6,8,1\n9,1,2\n", classes=[1, 2])


@pytest.mark.parametrize("title", ["", "Survey\n\n"])
def test_both_readings_of_a_label_are_offered_and_work(check, title):
    text = title + "0,1,2\n1,0,3\n1,1,4\n-1,0,1\n-1,1,0\n"
    by_position, by_name = re.findall(r"(--label -\d.*?) for", check(text, "--label 1")[2])
    first, second = (check(text, f"{advice} --json")[1] for advice in (by_position, by_name))
    assert (first["data"]["classes"], first["objective"]) == ([-1, 1], pytest.approx(1 / 2))
    assert second["data"]["classes"] == [0, 1]


def test_advice_on_the_label_is_never_itself_ambiguous(read):
    with pytest.raises(InputError, match="--label -4 for column 1"):
        read("0,1,2,3\n" + ROWS, header=True)
