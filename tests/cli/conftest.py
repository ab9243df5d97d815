import json

import pytest

from svmqp.cli import main
from svmqp.cli.files import read_data


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(content, name="data.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(folder / name, **options)

    return read


@pytest.fixture
def check(tmp_path, capsys):
    def check(text, options=""):
        (tmp_path / "data").write_text(text)
        status = main(["check", str(tmp_path / "data"), *options.split()])
        out, err = capsys.readouterr()
        return status, json.loads(out, parse_constant=pytest.fail) if "--json" in options else out, err

    return check
