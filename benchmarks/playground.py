"""The playground in a live JupyterLab, driven through Chromium. It needs jupyterlab, playwright and chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from benchmarks.datasets import Datasets

CELL = """import svmqp
from sklearn.datasets import make_moons
widget = svmqp.playground(svmqp.SoftMargin(*make_moons(50, noise=0.25, random_state=1)))
widget"""
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SECONDS, START_SECONDS, STOP_SECONDS = 3, 60, 3
# A frame counts when the browser paints, and the certified objectives have changed since it last did.
COUNT_FRAMES = """() => {
  window.painted = 0;
  let last;
  const look = () => {
    const now = document.querySelector(".svmqp .facts")?.textContent;
    window.painted += Boolean(now) && now !== last;
    last = now;
    requestAnimationFrame(look);
  };
  look();
}"""


@contextmanager
def lab(cell: str) -> Iterator[str]:
    """Serve a notebook of one cell on localhost, with private settings, and yield its address."""
    import nbformat

    with tempfile.TemporaryDirectory() as folder:
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, Path(folder, "playground.ipynb"))
        token = secrets.token_hex(16)
        private = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"), folder)
        options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
        options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        command = [sys.executable, "-m", "jupyterlab", *options]
        environment = os.environ | private | {"JUPYTER_TOKEN": token}
        with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as server:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not (files := [file for file in Path(folder).glob("jpserver-*.json") if file.stat().st_size]):
                    if time.monotonic() > deadline or server.poll() is not None:
                        raise RuntimeError("JupyterLab did not start.")
                    time.sleep(0.1)
                yield f"{json.loads(files[0].read_text())['url']}lab/tree/playground.ipynb?token={token}"
            finally:
                server.terminate()
                # The server can hang if it is stopped while a kernel starts. A kernel ends when its server has gone.
                with suppress(subprocess.TimeoutExpired):
                    server.wait(STOP_SECONDS)
                server.kill()


@contextmanager
def running(cell: str) -> Iterator:
    """A browser's page on which the cell has run and shows a playground."""
    from playwright.sync_api import sync_playwright

    with lab(cell) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1300, "height": 900})
        page.set_default_timeout(1000 * START_SECONDS)
        page.goto(address)
        page.wait_for_selector("text=| Idle")
        page.click(".jp-Notebook .cm-content")
        page.keyboard.press("Control+Enter")
        page.wait_for_selector(".svmqp .point")
        yield page
        browser.close()


def drag_rate(page) -> float:
    """Drag a point that has slack to and fro, and count the new optima painted in a second."""
    box = page.locator(".svmqp .plane .bounded").first.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    first, start = page.evaluate("window.painted"), time.monotonic()
    while (elapsed := time.monotonic() - start) < SECONDS:
        # A point is rounded to a pixel, so it must cross more pixels in a second than there are frames.
        swing = 10 * (1 - abs(2 * (5 * elapsed % 1) - 1))
        page.mouse.move(x - swing, y - swing)
    rate = (page.evaluate("window.painted") - first) / elapsed
    page.mouse.up()
    return rate


def playground(datasets: Datasets) -> Iterator[dict]:
    """frames a second while one of 50 points is dragged in JupyterLab, each from a certified solve"""
    if not (shutil.which("chromium") and all(map(find_spec, ("jupyterlab", "playwright", "anywidget")))):
        yield {"skipped": "it needs chromium on PATH, and pip install jupyterlab playwright anywidget"}
        return
    with running(CELL) as page:
        page.evaluate(COUNT_FRAMES)
        for kernel in ("linear", "polynomial", "rbf"):
            page.select_option(".svmqp select", kernel)
            page.wait_for_timeout(500)
            yield {"kernel": kernel, "frames a second": drag_rate(page)}
