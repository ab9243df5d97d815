"""Draws the manual's pictures into this folder: python docs/images/draw.py"""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from PIL import Image

import svmqp
from svmqp import kernels, plots


def main() -> None:
    rng = np.random.default_rng(4)
    y = np.repeat([1, -1], 20)
    overlapping = rng.normal(size=(40, 2)) * [1.3, 0.9] + np.outer(y, [1.1, 0.8])
    soft = svmqp.solve(svmqp.SoftMargin(overlapping, y, C=0.5))
    hard = svmqp.HardMargin(overlapping + np.outer(y, [1.2, 0.7]), y)
    angles, radii = rng.uniform(0, 2 * np.pi, 40), 1.5 - 0.5 * y + 0.12 * rng.normal(size=40)
    rings = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    x = rng.uniform(-3, 3, 50)
    wave = svmqp.EpsilonRegression(x[:, None], np.sinc(x) + 0.1 * rng.normal(size=50), kernel=kernels.RBF(1))
    subjects = {
        "boundary": soft,
        "multipliers": soft,
        "duality": soft,
        "path": hard,
        "hulls": hard,
        "lift": svmqp.HardMargin(rings, y, kernels.Polynomial(2)),
        "tube": wave,
    }
    for name, subject in subjects.items():
        figure, file = getattr(plots, name)(subject).figure, Path(__file__).with_name(f"{name}.png")
        figure.savefig(file, dpi=110 if name == "boundary" else 80, bbox_inches="tight", pad_inches=0.15)
        pyplot.close(figure)
        # A palette makes the files a third of the size.
        Image.open(file).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(file, optimize=True)


if __name__ == "__main__":
    main()
