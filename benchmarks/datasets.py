"""The data sets by name: from a folder, or generated in about the same shape."""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1

STANDARDISED = ("spam", "magic", "satellite", "housing", "letters", "flights")


def mixed(rows: int, width: int, classes: int = 2, seed: int = 0, noise: float = 0.03) -> tuple:
    """Overlapping Gaussian clusters, standardised."""
    informative = min(width, 12)
    X, y = make_classification(
        rows,
        width,
        n_informative=informative,
        n_redundant=0,
        n_classes=classes,
        class_sep=1.0 if classes == 2 else 2.0,
        flip_y=noise,
        random_state=seed,
    )
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def indicators(rows: int, width: int, ones: int, positive_share: float) -> tuple:
    """Dense rows of zeros and about `ones` ones, with common and rare columns."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(5, width + 5)
    X = (rng.random((rows, width)) < chances * ones / chances.sum()).astype(float)
    score = X @ rng.standard_normal(width) + X[:, 0] * X[:, 1] + rng.standard_normal(rows)
    return X, score > np.quantile(score, 1 - positive_share)


def images(rows: int, width: int) -> tuple:
    """Wide dense data near a curved surface of low dimension."""
    hidden, y = mixed(rows, 30)
    return 1 / (1 + np.exp(hidden @ np.random.default_rng(0).standard_normal((30, width)) / 3)), y


def text(rows: int, width: int, words: int, skewed: bool) -> tuple:
    """Sparse rows of unit length. Word frequencies follow Zipf's law if `skewed`, and are equal if not."""
    rng = np.random.default_rng(0)
    draws = rng.random(rows * words)
    columns = ((width / 10 + 1) ** draws * 10 - 10 if skewed else width * draws).astype(np.int32)
    owners = np.repeat(np.arange(rows, dtype=np.int32), words)
    X = sparse.csr_array((rng.random(rows * words) + 0.5, (owners, columns)), (rows, width))
    X.data /= np.repeat(sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    return X, X @ rng.standard_normal(width) + 0.2 * rng.standard_normal(rows) > 0


GENERATED = {
    "spam": lambda: mixed(4601, 57),
    "magic": lambda: mixed(19_020, 10, noise=0.15),
    "adult": lambda: indicators(32_561, 123, 14, 0.24),
    "web": lambda: indicators(49_749, 300, 12, 0.03),
    "garments": lambda: images(12_000, 784),
    "forest": lambda: (mixed(4858, 12, noise=0.15)[0] / 6, mixed(4858, 12, noise=0.15)[1]),
    "satellite": lambda: mixed(6435, 36, classes=6),
    "letters": lambda: mixed(15_000, 16, classes=26),
    "flights": lambda: mixed(327_346, 8, noise=0.15),
    "housing": lambda: make_friedman1(20_433, 8, noise=2, random_state=0),
}


class Datasets:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def __getitem__(self, name: str) -> tuple:
        if self.folder is None or not (path := self.folder / f"{name}.npz").exists():
            X, y = GENERATED[name]()
            y = y / y.std() if name == "housing" else y
        else:
            with np.load(path) as file:
                X, y = file["X"] / (255.0 if name == "garments" else 1.0), file["y"]
        return ((X - X.mean(axis=0)) / X.std(axis=0) if name in STANDARDISED else X), y
