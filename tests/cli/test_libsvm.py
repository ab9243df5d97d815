import pytest

from svmqp import InputError, TooLargeError
from svmqp.cli.files import read_data

ROWS = "# résumé\n+1 1:3 3:0.5 # first\n\n1.0 2:4\n-1\n-1\t1:1\t2:-2\n"


def read(folder, text, **options):
    (folder / "data").write_bytes(text.encode())
    return read_data(folder / "data", **options)


@pytest.mark.parametrize("text", [ROWS, "\ufeff" + ROWS.replace("\n", " \r\n")])
def test_indices_start_at_one(tmp_path, text):
    data = read(tmp_path, text)
    assert data.X.toarray().tolist() == [[3, 0, 0.5], [0, 4, 0], [0, 0, 0], [1, -2, 0]]
    assert (data.y.tolist(), data.lines.tolist()) == ([1, 1, -1, -1], [2, 4, 5, 6])


def test_zero_based_is_taken_at_its_word(tmp_path):
    assert read(tmp_path, ROWS, zero_based=True).X.toarray()[0].tolist() == [0, 3, 0, 0.5]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0:2", "item 2.*--zero-based"),
        ("1 1:2 3:x", "item 3: '3:x'"),
        ("1 1:nan", "index 1.*--drop-incomplete"),
        ("1 1:inf", "item 2"),
        ("1 1:0,5", "item 2"),
        ("1 1:1_0", "item 2"),
        ("1 -1:2", "item 2"),
        ("1 2:1 2:1", "item 3.*order"),
        ("1 1:2 7", "item 3"),
        ("cat 1:2", "item 1"),
        ("nan 1:2", "label"),
        ("2 1:2", "3 classes"),
    ],
)
def test_a_fault_is_named_by_its_line(tmp_path, line, message):
    with pytest.raises(InputError, match=f"line 7.*{message}"):
        read(tmp_path, f"{ROWS}{line}\n{ROWS}")


@pytest.mark.parametrize("index", [2 * 10**9, 5 * 10**9, 10**30])
def test_a_huge_index_is_refused(tmp_path, index):
    with pytest.raises(TooLargeError, match="line 7, item 3"):
        read(tmp_path, f"{ROWS}1 1:1 {index}:1\n")


def test_an_option_for_tables_is_refused(tmp_path):
    with pytest.raises(InputError, match="--label is for tables"):
        read(tmp_path, ROWS, label="kind")


def test_times_of_day_do_not_make_a_table_libsvm(tmp_path):
    data = read(tmp_path, "2024-01-01 10:30\t1\tp\n2024-01-02 11:30\t2\tq\n", ignore=[1])
    assert data.X.tolist() == [[1], [2]]
