import pytest

from svmqp.analysis.crosscheck import survey


@pytest.fixture
def stop_at_the_first_slip(monkeypatch):
    monkeypatch.setattr(survey, "FEWEST", 1)
