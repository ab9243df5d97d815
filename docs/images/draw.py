"""Draws the manual's pictures into this folder: python docs/images/draw.py

playground.png is a screenshot of the widget in JupyterLab.
"""

from pathlib import Path

import numpy as np
from matplotlib import pyplot
from PIL import Image

import svmqp
from svmqp import kernels, losses, plots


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
    plots.boundary(soft, arrow=True, width=True)
    save("boundary", dpi=110)
    subjects = {
        "multipliers": soft,
        "path": hard,
        "hulls": hard,
        "lift": svmqp.HardMargin(rings, y, kernels.Polynomial(2)),
        "tube": wave,
    }
    for name, subject in subjects.items():
        getattr(plots, name)(subject)
        save(name)

    left, right = panels(2, 10, 4)
    plots.loss([losses.Hinge(), losses.HuberHinge(1), losses.Pinball(0.3)], ax=left)
    plots.loss(soft, ax=right)
    save("loss")
    left, right = panels(2, 10, 4)
    plots.duality(soft, ax=left)
    plots.duality(soft, solver="smo", ax=right)
    save("duality")
    four = svmqp.SoftMargin([[3, 3], [4, 3], [1, 1], [3, 2]], [1, 1, -1, -1])
    for ax, C in zip(panels(3, 7, 2.4), (0.1, 1, 10), strict=True):
        plots.boundary(four.with_C(C), ax=ax, title=f"C = {C}", legend="figure", numbers=True)
    save("panels", dpi=130)


def panels(count: int, width: float, height: float) -> np.ndarray:
    return pyplot.subplots(1, count, figsize=(width, height), layout="constrained")[1]


def save(name: str, dpi: int = 80) -> None:
    file = Path(__file__).with_name(f"{name}.png")
    pyplot.savefig(file, dpi=dpi, bbox_inches="tight", pad_inches=0.15)
    pyplot.close()
    # A palette makes the files a third of the size.
    Image.open(file).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(file, optimize=True)


if __name__ == "__main__":
    main()
