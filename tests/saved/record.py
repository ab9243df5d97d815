"""Save this version's objects: `python -m tests.saved.record`.

VERSION.pickle holds the textbook cases. VERSION.samples.xz holds each sample's pickle, fresh and after use, beside what
the release itself read from it. That of 0.1.0 was made by running this folder in a checkout of that release.
VERSION.linear.json and VERSION.rbf.json are proof files.
"""

import lzma
import pickle
import tomllib
import warnings
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import svmqp
from tests.saved import samples
from tests.saved.observing import observe_sample

LIBRARIES = ("cvxpy", "numpy", "pandas", "scikit-learn", "scipy")
PROVED = {
    "linear": svmqp.SoftMargin(*samples.THREE, C=0.125),
    "rbf": svmqp.HardMargin([[0], [1]], [-1, 1], svmqp.kernels.RBF(1)),
}


def record(release):
    groups = [samples.since_0_1(), samples.since_0_2(), samples.since_0_3()][: int(release.split(".")[1])]
    records = {}
    for name, item in chain(*groups):
        assert name not in records, name
        fresh = pickle.dumps(item, protocol=4)
        seen = observe_sample(name, item, samples.new_points(name))
        records[name] = {"fresh": fresh, "used": pickle.dumps(item, protocol=4), "seen": seen}
    saved = {"libraries": {name: version(name) for name in LIBRARIES}, "records": records}
    folder = Path(__file__).parent
    (folder / f"{release}.samples.xz").write_bytes(lzma.compress(pickle.dumps(saved, protocol=4)))
    (folder / f"{release}.pickle").write_bytes(pickle.dumps(samples.textbook(), protocol=4))
    for name, problem in PROVED.items():
        svmqp.prove(svmqp.solve(problem)).save(folder / f"{release}.{name}.json")
    print(f"saved {len(records)} objects of {release}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    project = Path(__file__).parents[2] / "pyproject.toml"
    record(tomllib.loads(project.read_text(encoding="utf-8"))["project"]["version"])
