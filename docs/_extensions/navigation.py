"""Makes the sidebar from the README's table of pages, so that the pages stay plain Markdown and are listed once."""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

NESTED = {"notebooks/README": "[0-9]*", "docs/architecture": "methods/*"}
PAGE = re.compile(r"\[([^]]+)\]\(([^)#:]+)\.(?:md|ipynb)\)")


def toctree(option: str, entries: list[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", option, "", *entries, "```", ""])


def add_toctrees(app: Sphinx, name: str, source: list[str]) -> None:
    if name in NESTED and any((app.srcdir / name).parent.glob(NESTED[name])):
        source[0] += toctree(":glob:", [NESTED[name]])
    if name == app.config.root_doc:
        table = source[0].partition("\n## Documentation\n")[2].partition("\n## ")[0]
        for caption, row in re.findall(r"^\| (.+?) \|(.*)", table, flags=re.MULTILINE):
            if entries := [f"{label.replace('`', '')} <{page}>" for label, page in PAGE.findall(row)]:
                source[0] += toctree(f":caption: {caption}", entries)


def copy_first_page(app: Sphinx, error: Exception | None) -> None:
    first = Path(app.outdir, f"{app.config.root_doc}.html")
    if not error and first.exists():
        shutil.copyfile(first, first.with_stem("index"))


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", add_toctrees)
    app.connect("build-finished", copy_first_page)
    return {"parallel_read_safe": True}
