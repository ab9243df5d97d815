"""The manual is whole: every page can be found, every link leads somewhere, and every public name is explained."""

import dataclasses
import doctest
import inspect
import json
import re
from functools import cache
from pathlib import Path

import pytest

import svmqp
from docs._extensions.public_names import described, is_property, public_members, public_names, sections
from svmqp.problems import Problem

ROOT = Path(__file__).parents[1]
GUIDE = sorted((ROOT / "docs").glob("*.md"))
METHODS = sorted((ROOT / "docs/methods").glob("*.md"))
COURSE = sorted((ROOT / "notebooks").glob("*.ipynb"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "notebooks/README.md", *GUIDE, *METHODS, *COURSE]
NAMES = public_names()
CLASSES = {path: value for path, value in NAMES.items() if inspect.isclass(value)}
BASES = ("Classification", "Regression", "Multiclass", "StandardForm")
MODELS = [
    path
    for path, kind in CLASSES.items()
    if issubclass(kind, Problem) and kind.__name__ not in BASES and path.count(".") == 1
]


def prose(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return re.sub(r"```.*?```|\$\$.*?\$\$", "", text, flags=re.DOTALL)


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    found = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    if page.name == "reference.md":
        found |= {*NAMES, *(f"{path}.{member}" for path, kind in CLASSES.items() for member in public_members(kind))}
    return found


@pytest.mark.parametrize(
    ("index", "pages"), [("README.md", GUIDE), ("docs/architecture.md", METHODS), ("notebooks/README.md", COURSE)]
)
def test_every_page_is_linked_from_its_index(index, pages):
    assert not set(pages) - {target for target, _ in links(ROOT / index)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def parameters(function):
    return {name for name in inspect.signature(function).parameters if name not in ("self", "cls") and name[0] != "_"}


def is_constructed_by_users(kind):
    """Results and errors are not. An abstract base is, through its subclasses."""
    return kind.__module__ in ("svmqp.kernels", "svmqp.losses", "svmqp.estimators") or issubclass(kind, Problem)


@pytest.mark.parametrize("path", [path for path in NAMES if path not in CLASSES])
def test_a_function_gives_its_parameters_and_its_result(path):
    function = NAMES[path]
    named, taken = described(function.__doc__, "Parameters"), inspect.signature(function).parameters.values()
    assert not {parameter.name for parameter in taken if parameter.kind != parameter.VAR_KEYWORD} - named
    assert named <= parameters(function) or any(parameter.kind == parameter.VAR_KEYWORD for parameter in taken)
    assert "Returns" in sections(function.__doc__) or function.__annotations__["return"] in (None, "None")


@pytest.mark.parametrize("path", CLASSES)
def test_a_class_gives_its_parameters_or_its_fields(path):
    kind = CLASSES[path]
    names = {name for base in kind.__mro__ for name in described(base.__doc__, "Attributes")}
    names |= described(kind.__doc__, "Parameters")
    if dataclasses.is_dataclass(kind):
        assert not {field.name for field in dataclasses.fields(kind) if field.name[0] != "_"} - names
    elif is_constructed_by_users(kind) and inspect.isfunction(kind.__init__):
        assert not parameters(kind) - names


@pytest.mark.parametrize("path", CLASSES)
def test_members_are_explained(path):
    kind, gaps = CLASSES[path], []
    attributes = {name for base in kind.__mro__ for name in described(base.__doc__, "Attributes", "Parameters")}
    for name, member in public_members(kind).items():
        docstring = "".join(vars(base)[name].__doc__ or "" for base in kind.__mro__ if name in vars(base))
        if not docstring and name not in attributes:
            gaps.append(name)
        elif not is_property(member):
            words = set(re.findall(r"\w+", docstring))
            gaps += [f"{name}({parameter})" for parameter in parameters(getattr(kind, name)) - words]
    assert not gaps


@cache
def examples_found_in(module):
    return {test.docstring for test in doctest.DocTestFinder().find(module) if test.examples}


@pytest.mark.parametrize("path", NAMES)
def test_a_name_has_an_example_that_doctest_finds(path):
    """A saved class claims to come from its public package, which could hide it from doctest."""
    assert "Examples" in sections(NAMES[path].__doc__)
    assert NAMES[path].__doc__ in examples_found_in(inspect.getmodule(NAMES[path]))


@pytest.mark.parametrize("path", MODELS)
def test_a_model_shows_its_primal_and_its_dual(path):
    assert re.search(r"::\s+minimise.*subject to.*m..imise.*subject to", NAMES[path].__doc__, flags=re.DOTALL)


def test_the_overview_names_every_function_and_model():
    functions = [path for path in NAMES if path.count(".") == 1 and path not in CLASSES]
    assert not {path.removeprefix("svmqp.") for path in functions + MODELS} - set(re.findall(r"\w+", svmqp.__doc__))
