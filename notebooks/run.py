"""Run the notebooks. One fails if it raises, writes to stderr, takes over a minute or rejects its own solutions."""

import argparse
import ast
import base64
import io
import itertools
import math
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.font_manager  # noqa: F401  (a kernel that had to build the font cache would say so on stderr)
import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from PIL import Image

FOLDER = Path(__file__).resolve().parent
SECONDS = 60
WIDGET = "application/vnd.jupyter.widget-view+json"
SOLUTION = re.compile(r"<summary>Solution</summary>.*?```python\n(.*?)```", re.DOTALL)


class NotebookError(Exception):
    """The notebook reached its end, but broke a rule."""


def own_kernel(scratch: Path) -> AsyncKernelManager:
    """With no folder of installed kernels to search, "python3" can only mean this interpreter."""
    return AsyncKernelManager(
        kernel_name="python3",
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        connection_file=str(scratch / "kernel.json"),
        transport="tcp" if os.name == "nt" else "ipc",  # a kernel warns that TCP is not encrypted
    )


def solution_cells(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    """For each exercise, a cell which asserts that its check passes the printed solution, and not the blank."""
    cells = []
    for exercise, text in itertools.pairwise(notebook.cells):
        if solution := SOLUTION.search(text.source):
            check = ast.unparse(ast.parse(exercise.source).body[-1])
            source = f"{exercise.source}\nassert not ({check})\n{solution[1]}\nassert {check}"
            cells.append(nbformat.v4.new_code_cell(source))  # type: ignore[no-untyped-call]
    return cells


def execute(path: Path, scratch: Path) -> nbformat.NotebookNode:
    notebook: nbformat.NotebookNode = nbformat.read(path, as_version=4)  # type: ignore[no-untyped-call]
    length = len(notebook.cells)
    notebook.cells += solution_cells(notebook)
    deadline = time.monotonic() + SECONDS
    client = NotebookClient(
        notebook,
        km=own_kernel(scratch),
        timeout_func=lambda cell: max(1, math.ceil(deadline - time.monotonic())),
        shutdown_kernel="immediate",
        record_timing=False,
        coalesce_streams=True,
        force_raise_errors=True,
    )
    environment = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    client.execute(cleanup_kc=True, cwd=path.parent, env=environment)
    if time.monotonic() > deadline:
        raise NotebookError(f"it took longer than {SECONDS} s")
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                raise NotebookError(f"this cell wrote to stderr:\n{cell.source}\n\n{output.text}")
    del notebook.cells[length:]
    return notebook


def with_palette(png: str) -> str:
    """The same picture in a third of the bytes."""
    picture, file = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def save(notebook: nbformat.NotebookNode, path: Path) -> None:
    """Store the outputs. A widget is dead without its kernel, so only its picture is kept."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for output in cell.outputs:
                output.get("data", {}).pop(WIDGET, None)
            for data in (output.data for output in cell.outputs if "image/png" in output.get("data", {})):
                data["image/png"] = with_palette(data["image/png"])
    notebook.metadata.pop("widgets", None)
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")  # type: ignore[no-untyped-call]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="paths, or the starts of names such as 02 (default: all)")
    parser.add_argument("--save", action="store_true", help="store the outputs of each notebook that passes")
    arguments = parser.parse_args()

    course, paths = sorted(FOLDER.glob("*.ipynb")), []
    for name in arguments.names or [""]:
        is_path = name.endswith(".ipynb") and Path(name).is_file()
        matches = [Path(name)] if is_path else [path for path in course if path.name.startswith(name)]
        if not matches:
            parser.error(f"no notebook matches {name!r}. Choose from: {', '.join(path.stem for path in course)}")
        paths += matches

    failures = 0
    for path in paths:
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                notebook = execute(path, Path(scratch))
        except (CellExecutionError, CellTimeoutError, DeadKernelError, NotebookError) as error:
            failures += 1
            print(f"FAILED {path.name}: {error}", flush=True)
            continue
        if arguments.save:
            save(notebook, path)
        print(f"ok {time.monotonic() - start:5.1f} s  {path.name}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
