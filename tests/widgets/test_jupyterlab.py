"""The playground in a real JupyterLab, which has its own uses for every key. One server serves one session."""

import re
import shutil

import pytest

from benchmarks.playground import running

expect = pytest.importorskip("playwright.sync_api").expect
pytest.importorskip("jupyterlab")
pytest.importorskip("anywidget")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="it needs Chromium")

CELL = """import svmqp
widget = svmqp.playground(svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
widget"""
# Some kernels answer widgets while a cell runs. Holding the widget's lock makes every kernel keep it waiting.
BUSY = "with widget._turn: input()"
PATIENCE = 60_000


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def says(page, words):
    expect(page.locator(".svmqp .status")).to_have_text(re.compile(words), timeout=PATIENCE)


def objective(page):
    says(page, "^certified")
    return float(page.locator(".facts span:text('primal') + span").inner_text())


def points(page):
    """Each point's class and place, from the words that a screen reader is given."""
    titles = [title.replace("−", "-") for title in page.locator(".point title").all_text_contents()]
    return [tuple(map(float, re.match(r"class (.+), row \d+, at \((.+), (.+?)\)", title).groups())) for title in titles]


def edit_points_by_keyboard(page):
    page.click(".jp-Notebook .cm-content")
    press(page, "Escape")
    for _ in range(12):
        press(page, "Tab")
        if page.locator(".point:focus").count():
            break
    # (3, 3) moves to the left, and is still the nearest to (1, 1). So ½‖w‖² is 2 over their squared distance.
    press(page, "Shift+ArrowLeft", "ArrowLeft")
    _, x, y = points(page)[0]
    assert 2 < x < 3 and x == round(x, 2) and y == 3
    assert objective(page) == pytest.approx(2 / ((x - 1) ** 2 + 4))
    press(page, "Tab", "Tab", "Space")
    says(page, "^Both classes are needed: add a point of class -1.$")
    press(page, "Delete", "Delete", "Delete")
    says(page, "no points")
    # The focus has gone to the button that adds a point, and then goes to that point.
    press(page, "Enter", *["Shift+ArrowUp"] * 3, "Tab", "Tab", "ArrowRight", "Shift+Tab", "Enter")
    (upper, x, top), (lower, same_x, bottom) = points(page)
    assert (upper, lower, x) == (1, -1, same_x)
    # Both α are C = 1, as the points are less than √2 apart.
    assert 0.5 < top - bottom < 1.4 and objective(page) == pytest.approx(2 - (top - bottom) ** 2 / 2)


def use_every_control(page):
    press(page, "Tab", "Tab", "Tab", "r")
    expect(page.locator(".svmqp select")).to_have_value("rbf")
    press(page, "Tab", "Tab", "ArrowLeft", "Tab", "ArrowLeft")
    expect(page.locator("[aria-label=C] + output")).to_have_text("0.891")
    press(page, "Tab", "Space")
    expect(page.locator(".svmqp [type=checkbox]")).to_be_checked()
    # In JupyterLab these would cut the cell, add one, and make it Markdown.
    for control in page.locator(".svmqp :is(input, select, button, .point):visible").all():
        control.focus()
        press(page, "x", "b", "m")
    assert page.locator(".jp-Cell").count() == page.locator(".jp-CodeCell .svmqp").count() == 1
    page.get_by_role("button", name="Reset", exact=True).press("Enter")
    assert objective(page) == 0.25


def wait_for_a_cell_and_lose_the_kernel(page):
    page.click("[data-command='notebook:insert-cell-below']")
    page.locator(".jp-Notebook .cm-content").last.fill(BUSY)
    press(page, "Control+Enter")
    page.wait_for_selector(".jp-Stdin-input")
    page.locator(".point").first.click()
    press(page, "ArrowRight")
    assert "certified" not in page.inner_text(".svmqp")
    says(page, "^Waiting")
    page.press(".jp-Stdin-input", "Enter")
    assert objective(page) < 0.25
    page.get_by_role("button", name=re.compile("^Restart the kernel(?! and)")).click()
    page.click(".jp-Dialog .jp-mod-accept")
    says(page, "^Disconnected")
    assert "certified" not in page.inner_text(".svmqp")


def test_a_session_by_keyboard():
    with running(CELL) as page:
        assert objective(page) == 0.25
        edit_points_by_keyboard(page)
        use_every_control(page)
        wait_for_a_cell_and_lose_the_kernel(page)
