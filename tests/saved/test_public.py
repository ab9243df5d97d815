"""Today's pickles name only public classes, so that files and inner classes stay free to change."""

import doctest
import inspect
import pickle
from importlib import import_module
from itertools import chain

import cloudpickle
import joblib
import pytest

import svmqp
from svmqp.problems.base import Offsets
from tests.saved import samples
from tests.saved.observing import PUBLIC, inner_names, named_in, observe_sample

MEMBERS = [getattr(module, name) for module in map(import_module, PUBLIC) for name in getattr(module, "__all__", ())]
CLASSES = [member for member in MEMBERS if isinstance(member, type)]


@pytest.mark.filterwarnings("ignore::svmqp.estimators.IndefiniteKernelWarning")
def test_every_kind_of_object_pickles_only_public_names():
    pickled = set()
    for name, item in chain(samples.since_0_1(), samples.since_0_2(), samples.since_0_3()):
        observe_sample(name, item, samples.new_points(name))  # which fills its caches
        data = pickle.dumps(item)
        assert not inner_names(data), name
        pickled |= set(named_in(data))
    left_out = {kind.__name__ for kind in CLASSES if (str(kind.__module__), kind.__name__) not in pickled}
    bases = {"Classification", "Formulation", "Kernel", "Loss", "Multiclass", "Regression", "SvmqpError"}
    assert left_out <= bases | {"IndefiniteKernelWarning", "Rescaled"}


def test_an_inner_class_is_noticed():
    assert inner_names(pickle.dumps([svmqp.SoftMargin, Offsets(0, (0, 0))])) == {"svmqp.problems.base.Offsets"}


@pytest.mark.parametrize(
    "kind", [kind for kind in CLASSES if not issubclass(kind, Warning)], ids=lambda kind: kind.__name__
)
def test_a_public_class_has_its_public_name_and_its_source(kind, tmp_path):
    joblib.dump(kind, tmp_path / "saved")
    pickles = [pickle.dumps(kind, protocol) for protocol in range(3, pickle.HIGHEST_PROTOCOL + 1)]
    for data in (*pickles, cloudpickle.dumps(kind), (tmp_path / "saved").read_bytes()):
        assert not inner_names(data)
        assert pickle.loads(data) is kind
    assert f"class {kind.__name__}" in inspect.getsource(kind)
    collected = [found.name for found in doctest.DocTestFinder(exclude_empty=False).find(inspect.getmodule(kind))]
    assert f"{inspect.getmodule(kind).__name__}.{kind.__name__}" in collected
