"""Prints each table with ratios, and every contestant's true gap."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from benchmarks import (
    choosing,
    cores,
    corners,
    declared,
    family,
    fitting,
    growth,
    kernel_losses,
    linear,
    own,
    playground,
    sweep,
    wide,
    written,
)
from benchmarks.avx2 import restart_with_avx2
from benchmarks.datasets import Datasets

TABLES = {
    "declared": declared.declarations,
    "written": written.written_models,
    "own": own.beside_stock,
    "own-peers": own.beside_peers,
    "kernel": fitting.kernel_fits,
    "wide": wide.wide_fits,
    "linear": fitting.linear_fits,
    "linear-losses": linear.other_losses,
    "linear-small-C": linear.small_cost,
    "linear-shapes": linear.shapes,
    "predict": fitting.predictions,
    "small": fitting.small_problems,
    "first": fitting.first_fits,
    "start": fitting.warm_starts,
    "family": family.other_models,
    "losses": kernel_losses.kernel_losses,
    "corners": corners.corners,
    "cores": cores.cores,
    "growth": growth.growth,
    "estimators": sweep.estimators,
    "features": sweep.features,
    "tuning": choosing.grid_searches,
    "SVCCV": choosing.own_searches,
    "leave_one_out": choosing.leaving_out,
    "playground": playground.playground,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--data", type=Path, help="a folder of real sets, NAME.npz with X and y (default: generated)")
    parser.add_argument("--avx2", action="store_true", help="keep every contestant from using AVX-512")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"unknown table {unknown.pop()!r}")
    if arguments.avx2:
        restart_with_avx2()
        print("AVX2 only")
    datasets = Datasets(arguments.data)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, scikit-learn {version('scikit-learn')}")
    print(f"{'real' if arguments.data else 'generated'} data; seconds; ratio = fastest peer / svmqp")
    for name in arguments.tables or TABLES:
        table = pd.DataFrame(TABLES[name](datasets))
        print(f"\n{name}: {TABLES[name].__doc__}")
        print(table.to_string(index=False, na_rep="", float_format="{:.3g}".format), flush=True)


if __name__ == "__main__":
    main()
