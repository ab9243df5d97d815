from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets beside the checkout. They are not ours to ship."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def mixture(shared):
    return dict(np.load(shared / "mixture.npz"))


@pytest.fixture(scope="session")
def heart(shared):
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(shared / "heart_scale")
