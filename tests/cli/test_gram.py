import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp import InputError
from svmqp.inputs import dense

POINTS = np.array([[3, 3], [4, 3], [1, 1], [0, 1], [5, 0]])
K, Y = POINTS @ POINTS.T, [1, 1, -1, -1, 1]


def libsvm(rows):
    return "".join(f"{Y[i]} 0:{i + 1} " + " ".join(f"{j}:{v}" for j, v in enumerate(K[i], 1)) + "\n" for i in rows)


@given(st.lists(st.integers(0, 4), min_size=2, max_size=7).filter(lambda rows: len({Y[i] for i in rows}) == 2))
def test_any_rows_of_a_precomputed_file_in_any_order_are_valid(read, rows):
    assert dense(read(libsvm(rows), precomputed=True).X).tolist() == K[np.ix_(rows, rows)].tolist()


@pytest.mark.parametrize("options", ["", "--zero-based"])
def test_a_subset_has_its_own_optimum(check, options):
    record = check(libsvm([2, 0, 1]), f"--kernel precomputed --hard --json {options}")[1]
    assert (record["objective"], record["b"]) == pytest.approx((1 / 4, -2))


def test_a_square_matrix_from_index_0_has_no_row_numbers(read):
    assert dense(read("1 0:1 1:1\n-1 0:1 1:2\n", precomputed=True, zero_based=True).X).tolist() == [[1, 1], [1, 2]]


@pytest.mark.parametrize("start", ["0:6", "0:1.5", "0:0", ""])
def test_a_wrong_row_number_is_named(read, start):
    with pytest.raises(InputError, match=r"line 2.* from 1 to 5"):
        read(libsvm([2, 0]).replace("0:1 ", f"{start} "), precomputed=True)


def test_choosing_classes_chooses_the_columns_too(read):
    text = "".join(f"{','.join(map(str, row))},{label}\n" for row, label in zip(K, "pprqq", strict=True))
    assert read(text, precomputed=True, classes=["p", "q"]).X.tolist() == K[np.ix_(*[[0, 1, 3, 4]] * 2)].tolist()
