import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def ax3d():
    return Figure().add_subplot(projection="3d")
