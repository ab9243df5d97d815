import pytest

from svmqp import InputError

IDS = [
    *["id", "ID", "Id", "_id", "#id", "User ID", "user_id", "PassengerId", "customerID", "userid", "PATIENTID"],
    *["row.names", "rownames", "RowNumber", "row", "Row #", "idx", "index", "Unnamed: 0", "", "uuid", "ID_number"],
    *["Sample code number", "Serial No.", "S.No", "Sr. No.", "No.", "№", "#", "case_no", "Obs"],
    *["id_cliente", "store_id", "sample index", "编号", "用户ID", "ＩＤ"],
]
FEATURES = [
    *["width", "acid", "lipid", "humidity", "paid", "valid", "grid", "Idle", "dividend", "mid", "bid", "RAPID", "x"],
    *["has_id", "id_length", "ID (mm)", "uv_index", "body mass index", "number of rows", "num_users", "rows", "n"],
]


def table(name, cells):
    return f"{name},a,kind\n" + "".join(f"{cell},{k * k},{k % 2}\n" for k, cell in enumerate(cells))


@pytest.mark.parametrize("cells", [[1, 2, 3, 4], [7, 7, 9, 12], ["A1", "B2", "C3", "D4"]])
def test_an_id_is_left_out_with_a_note(read, cells):
    for name in IDS:
        data = read(table(name, cells))
        assert data.X.tolist() == [[0], [1], [4], [9]], name
        assert "--keep 1" in data.notes[-1]
        assert read(table(name, cells), keep=1).X.shape[1] > 1


def test_a_feature_stays_whatever_letters_its_name_holds(read):
    for name in FEATURES:
        assert read(table(name, [1, 2, 3, 4])).X[:, 0].tolist() == [1, 2, 3, 4], name


@pytest.mark.parametrize(
    ("name", "cells"),
    [("index", [1.5, 1.3, 1.4, 1.6]), ("pipe ID", [0.5, 1, 2, 3]), ("Number", [3, 5, 3, 4]), ("case", [0, 1, 1, 0])],
)
def test_a_doubtful_name_is_settled_by_the_cells(read, name, cells):
    assert read(table(name, cells)).X[:, 0].tolist() == cells


@pytest.mark.parametrize("cells", [[1, 2, 3, 4], [400, 600, 200, 950], [1, 1, 2, 3]])
def test_a_thing_s_name_alone_does_not_say_id(read, cells):
    for name in ("loan", "order", "visit", "item", "subject", "sample", "visit_no", "code"):
        assert read(table(name, cells)).X[:, 0].tolist() == cells, name


@pytest.mark.parametrize("name", ["name", "subject", "Sample"])
def test_text_that_names_each_row_is_left_out(read, name):
    assert read(table(name, ["A1", "B2", "C3", "D4"])).names == ("a",)
    assert read(table(name, ["A1", "B2", "A1", "B2"])).names == (f"{name}=A1", f"{name}=B2", "a")


def test_a_gap_in_an_id_loses_no_row(read):
    assert len(read(table("id", [5, "", "x7", "NA"]), drop_incomplete=True).y) == 4


def test_an_id_at_the_end_is_not_the_label(read):
    data = read("a,kind,id\n5,p,1\n6,q,2\n7,p,3\n")
    assert (data.X.tolist(), data.y.tolist()) == ([[5], [6], [7]], ["p", "q", "p"])
    assert read("a,b,class_id\n5,1,0\n6,2,1\n").y.tolist() == [0, 1]


def test_an_id_alone_is_no_feature(read):
    with pytest.raises(InputError, match="--keep 1"):
        read("id,kind\n1,p\n2,q\n")


def test_row_numbers_do_not_separate_the_classes(check):
    # On a = 0, 1, 3 against 2, 4, 5, w = ⅔ and b = −5/3 leave the slack 4/3 twice.
    text = "row.names,a,kind\n1,0,-1\n2,1,-1\n3,3,-1\n5,2,1\n6,4,1\n7,5,1\n"
    assert check(text, "--json")[1]["objective"] == pytest.approx(26 / 9)
