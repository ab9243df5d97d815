"""Shows drawings and formulas as Jupyter does, and tidies examples."""

import re

from docutils import nodes
from sphinx.application import Sphinx


def allow_drawings(app: Sphinx, name: str, source: list[str]) -> None:
    """A handout carries its drawing as an SVG in the link itself, which the Markdown parser does not take."""
    source[0] = re.sub(
        r"!\[([^]']*)\]\((data:image/svg\+xml;base64,[\w+/=]+)\)",
        r"<img class='drawing' alt='\1' src='\2'>",
        source[0],
    )


def keep_formulas_as_written(app: Sphinx, page: nodes.document, name: str) -> None:
    """Sphinx would put a formula of several lines in a `split`, where it can have no number."""
    for formula in page.findall(nodes.math_block):
        formula[:] = [nodes.Text(rf"\[{formula.astext()}\]")]
        formula["no-wrap"] = formula["nowrap"] = True


def trim_examples(app: Sphinx, page: nodes.document) -> None:
    """An example in a page ends with a blank line, which is there only for doctest."""
    for example in page.findall(nodes.literal_block):
        if example.rawsource.startswith(">>>"):
            example.rawsource = example.rawsource.rstrip()
            example[:] = [nodes.Text(example.rawsource)]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", allow_drawings)
    app.connect("doctree-read", trim_examples)
    app.connect("doctree-resolved", keep_formulas_as_written)
    return {"parallel_read_safe": True}
