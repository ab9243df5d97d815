"""The playground's script in Chromium, joined to the real widget by a stand-in for Jupyter's channel."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import svmqp
from tests.routes import THREE
from tests.widgets.test_playground import request

sync_api = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="it needs Chromium")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x>"
RENDER = """async ({ script, state }) => {
  const listeners = [];
  window.waiting = 0;
  const model = {
    get: (name) => state[name],
    on: (event, listener) => event === "change:frame" && listeners.push(listener),
    send: async ({ inputs, sender }) => {
      window.waiting += 1;
      state.frame = { ...(await window.ask(JSON.stringify(inputs))), for: sender };
      listeners.forEach((listener) => listener());
      window.waiting -= 1;
    },
  };
  const module = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  module.default.render({ model, el: document.body });
}"""
CLIPPED = """[...document.querySelectorAll("text")].filter((text) => {
  const [inner, outer] = [text, text.ownerSVGElement].map((node) => node.getBoundingClientRect());
  return inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.top < outer.top - 1;
}).map((text) => text.textContent)"""


def test_gestures_change_the_problem_and_the_page_follows():
    table = pd.DataFrame(THREE[0], columns=[MARKUP, "b"])
    widget = svmqp.playground(svmqp.HardMargin(table, [MARKUP + "+", MARKUP + "+", MARKUP]))
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
        page.expose_function("ask", lambda inputs: request(widget, **json.loads(inputs)))
        page.add_style_tag(content=str(widget._css))
        page.evaluate(RENDER, {"script": str(widget._esm), "state": {"frame": widget.frame, "setting": widget.setting}})
        points = page.locator(".point")

        def centre(row):
            box = points.nth(row).bounding_box()
            return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

        def shown(name):
            page.wait_for_function("!window.waiting")
            return float(page.locator(f".facts span:text('{name}') + span").inner_text())

        assert page.locator("img").count() == 0 and MARKUP in page.text_content(".plane")
        # (4, 3) goes to (2, 2), which gives w = (1, 1).
        page.mouse.move(*centre(1))
        page.mouse.down()
        page.mouse.move(*(centre(0) + centre(2)) / 2, steps=6)
        page.mouse.up()
        assert shown("primal") == pytest.approx(1, rel=0.02) and shown("dual") == shown("primal")
        assert points.nth(1).get_attribute("class") == "point free"
        place = centre(1)
        points.nth(1).click(button="right")
        assert shown("primal") == 0.25 and points.count() == 2
        # A negative point at (2, 2) gives the same w.
        page.locator("[type=radio]").nth(1).check()
        page.mouse.click(*place)
        assert shown("primal") == pytest.approx(1, rel=0.02) and widget.problem.signs.tolist() == [1, -1, -1]
        assert (widget.problem.X.round(2) == widget.problem.X).all()
        points.nth(2).click(modifiers=["Shift"])
        assert shown("primal") == pytest.approx(1, rel=0.02) and widget.problem.signs.tolist() == [1, -1, 1]
        page.click("text=Reset")
        page.uncheck("[type=checkbox]")
        page.fill("[aria-label=C]", "-1")
        assert shown("dual") == 0.16 and page.locator(".plane .bounded").count() == 2
        page.select_option("select", "rbf")
        assert shown("dual") == pytest.approx(widget.solution.objective) and widget.kernel == "rbf"
        # Tiny multipliers and long ticks stay inside their charts.
        page.evaluate("document.body.replaceChildren()")
        widget = svmqp.playground(svmqp.HardMargin(np.multiply(THREE[0], 1e3) + 1e8, THREE[1]))
        page.evaluate(RENDER, {"script": str(widget._esm), "state": {"frame": widget.frame, "setting": widget.setting}})
        assert "α = 2.5e−7" in page.text_content(".bars") and page.evaluate(CLIPPED) == []
