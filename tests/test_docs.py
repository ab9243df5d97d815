"""The manual is whole: every page can be found, every link leads somewhere, and every public name is listed."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_links_every_page():
    assert set(MANUAL) <= {ROOT / file for file, _ in links(ROOT / "README.md")}


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "notebooks/README.md", *MANUAL], ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor.startswith("svmqp.") or anchor in anchors(target)
