"""Generates the reference, a page for each public name, and links the rest of the site to it."""

import inspect
import re
from collections import Counter, defaultdict
from functools import cache
from typing import Any

from docutils import nodes
from public_names import MODULES, described, is_property, names_in, our_classes, public_members, public_names, sections
from sphinx import addnodes
from sphinx.application import Sphinx

from svmqp.problems import Problem

INDEX = "docs/reference"


def section_of(path: str, value: Any) -> tuple[int, str]:
    """The rank and the title of the index's section for a name."""
    module = path.rpartition(".")[0]
    if module != "svmqp":
        return 4 + (MODULES.index(module) if module in MODULES else len(MODULES)), f"`{module}`"
    if not inspect.isclass(value):
        return 1, "Functions"
    if issubclass(value, Problem) and value.__name__ != "StandardForm":
        return 0, "Models"
    return (3, "Errors") if issubclass(value, Exception) else (2, "Formulations and results")


def page_of(path: str) -> str:
    """Functions have a folder of their own, as some file systems take `exercise` and `Exercise` for one name."""
    return f"reference/{'classes' if inspect.isclass(public_names()[path]) else 'functions'}/{path}"


def entry(path: str, value: Any) -> str:
    module, _, name = path.rpartition(".")
    lines = [name, "=" * len(name), "", f".. currentmodule:: {module}", ""]
    if not inspect.isclass(value):
        return "\n".join([*lines, f".. autofunction:: {name}", ""])
    # Users never construct a result, and its constructor takes private fields.
    signature = "" if "Parameters" in sections(value.__doc__) else "()"
    lines += [f".. autoclass:: {name}{signature}", ""]
    if bases := [f"`{other}`" for base in value.__mro__[1:] for other, kind in public_names().items() if kind is base]:
        lines += [f"   A subclass of {bases[0]}.", ""]
    members = public_members(value)
    own = [member for member in vars(value) if member in members]
    inherited = [member for member in members if member not in own]
    for title, group in (("Members", own), ("Inherited members", inherited)):
        lines += [f"   .. rubric:: {title}", ""] if group else []
        for member in group:
            lines += [f"   .. auto{'property' if is_property(members[member]) else 'method'}:: {member}", ""]
    return "\n".join(lines)


def inherit_attributes(app: Sphinx, what: str, name: str, kind: Any, options: Any, lines: list[str]) -> None:
    """A class's page also has the fields that only its bases describe."""
    if what != "class":
        return
    known = described(kind.__doc__, "Parameters", "Attributes") | set(public_members(kind))
    inherited = []
    for base in our_classes(kind)[1:]:
        for field in sections(base.__doc__).get("Attributes", []):
            if names_in(field) - known:
                inherited += field.splitlines()
                known |= names_in(field)
    if inherited:
        end = lines.index("Examples") if "Examples" in lines else len(lines)
        lines[end:end] = ["", "Inherited attributes", "-" * 20, *inherited, ""]


def keep_first_line(app: Sphinx, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """napoleon takes what precedes a colon in a property's first line for its type, so an empty comment goes first."""
    if what == "property" and lines:
        lines[:0] = ["..", ""]


def write_pages(app: Sphinx) -> None:
    pages = {app.srcdir / f"docs/{page_of(path)}.rst": entry(path, value) for path, value in public_names().items()}
    for stale in set((app.srcdir / INDEX).rglob("*.rst")) - set(pages):
        stale.unlink()
    for file, text in pages.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists() or file.read_text("utf-8") != text:
            file.write_text(text, "utf-8")


def index() -> str:
    groups = defaultdict(list)
    for path, value in sorted(public_names().items(), key=lambda item: item[0].lower()):
        groups[section_of(path, value)].append(path)
    lines = []
    for (_, title), paths in sorted(groups.items()):
        lines += ["", f"## {title}", "", "```{eval-rst}", ".. autosummary::", "   :signatures: none", ""]
        lines += [f"   ~{path}" for path in paths]
        lines += ["", ".. toctree::", "   :hidden:", ""]
        lines += [f"   {path.removeprefix('svmqp.')} <{page_of(path)}>" for path in paths]
        lines += ["```", ""]
    return "\n".join(lines)


def read_page(app: Sphinx, name: str, source: list[str]) -> None:
    """A link to `reference.md#svmqp.solve` leads to that entry here, and to the introduction in the repository."""
    source[0] = re.sub(r"\]\([\w./]*reference\.md#(svmqp\.[\w.]+)\)", r"](#\1)", source[0])
    if name == INDEX:
        source[0] += index()


@cache
def spellings() -> dict[str, str]:
    """The ways to write a public name that can mean nothing else. `plots.path` is one, and `path` is not."""
    last_parts = Counter(path.rpartition(".")[2] for path in public_names())
    found = {}
    for path, value in public_names().items():
        name = path.rpartition(".")[2]
        ways = [path, path.removeprefix("svmqp.")]
        if last_parts[name] == 1 and (inspect.isclass(value) or "_" in name):
            ways.append(name)
        members = public_members(value) if inspect.isclass(value) else {}
        for way in ways:
            found |= {way: path} | {f"{way}.{member}": f"{path}.{member}" for member in members}
    return found


def link_names(app: Sphinx, page: nodes.document) -> None:
    """Code that is exactly a public name becomes a link to its entry."""
    for code in list(page.findall(nodes.literal)):
        path = spellings().get(code.astext().removesuffix("()"))
        if path and isinstance(code.parent, nodes.paragraph) and not app.env.docname.endswith(f"/{path}"):
            link = addnodes.pending_xref("", code.deepcopy(), refdomain="py", reftype="obj", reftarget=path)
            code.replace_self(link)


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", read_page)
    app.connect("autodoc-process-docstring", inherit_attributes, priority=400)  # before napoleon
    app.connect("autodoc-process-docstring", keep_first_line, priority=400)
    app.connect("doctree-read", link_names)
    return {"parallel_read_safe": True}
