"""RBF fits on hundreds of dense features, where the inner products are nearly all of the time."""

from collections.abc import Iterator
from functools import partial

from benchmarks.contest import peer_libraries, row, timed
from benchmarks.datasets import Datasets, images
from benchmarks.fitting import fit, scale


def wide_fits(datasets: Datasets) -> Iterator[dict]:
    """RBF fit on 180 to 784 dense features, beside oneDAL if it is installed"""
    name, library = list(peer_libraries().items())[-1]
    cases = [(f"6,000 × {width}", images(6000, width), C) for width in (180, 400) for C in (1, 10)]
    for case, (X, y), C in [*cases, ("garments", datasets["garments"], 10)]:
        theirs = timed(partial(library.SVC(C=C, gamma=scale(X), cache_size=1000).fit, X, y))[0]
        yield row(f"{case}, C={C}", timed(partial(fit, X, y, C, scale(X)))[0], {name: theirs})
