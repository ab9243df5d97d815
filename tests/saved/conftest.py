import copyreg

import pytest


@pytest.fixture(autouse=True)
def errors_pickle_as_themselves(monkeypatch):
    """Once another test has imported Dask, tblib pickles every exception in this process in its own way."""
    for kind, reducer in list(copyreg.dispatch_table.items()):
        if reducer.__module__.startswith("tblib"):
            monkeypatch.delitem(copyreg.dispatch_table, kind)
