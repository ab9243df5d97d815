"""The wording files, and the Markdown and LaTeX made from them."""

import html
import re
import shutil
import subprocess

import pandas as pd
import pytest

from svmqp import HardMargin, SoftMargin, derive, exercise, kernels
from svmqp.teaching import Document
from svmqp.teaching.phrases import LANGUAGES, read_wording

X = [[3, 3], [4, 3], [1, 1]]
HOSTILE = [r"<b>$x$ & 50% #_{~^}|`*", "\\end{document}\né猫ЖΩ🙂"]


def labelled():
    frame = pd.DataFrame(X, columns=["cost_$", "[a](b)"])
    return HardMargin(frame, [HOSTILE[1], HOSTILE[1], HOSTILE[0]])


def every_kind(language):
    """One document through each branch of the wording."""
    line = [[k, k * k % 5] for k in range(8)], [0, 0, 1, 0, 1, 0, 1, 1]
    task = exercise(1, language, margin="soft")
    documents = [
        derive(labelled(), language),
        derive(SoftMargin(X, [1, 1, -1], C=0.125, sample_weight=[1, 2, 1]), language),
        derive(SoftMargin(*line, loss="squared_hinge", kernel=kernels.Polynomial(2, 0.5, 1)), language),
        derive(SoftMargin(*line, kernel=kernels.RBF()), language, part="example"),
        task.statement,
        task.answer_key,
    ]
    return Document("All", language, "", "".join(document.to_latex(standalone=False) for document in documents))


@pytest.mark.parametrize("language", sorted(set(LANGUAGES) - {"en"}))
def test_every_language_has_the_same_passages_and_values(language):
    def outline(wording):
        return {
            (section, key): (set(re.findall(r"<<\w+>>", text)), text.count("$") % 2)
            for section, passages in wording.items()
            for key, text in passages.items()
        }

    assert outline(read_wording(language)) == outline(read_wording("en"))


def test_users_text_stays_text_in_markdown():
    text = derive(labelled(), part="example").to_markdown()
    quoted = re.findall("<code>(.*?)</code>", text)
    assert list(map(html.unescape, quoted)) == [
        HOSTILE[1].replace("\n", r"\n"),
        HOSTILE[0],
        "cost_$",
        "[a](b)",
    ]
    assert not set("".join(quoted)) & set("<>$\\|`*_[]")


def test_jupyter_shows_the_markdown():
    derivation = derive(HardMargin(X, [1, 1, -1]), "zh")
    assert derivation._repr_markdown_() == derivation.to_markdown() == str(derivation)
    assert "拉格朗日函数" in str(derivation)


def compile_latex(source, engine, package, folder):
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    if subprocess.run(["kpsewhich", package], capture_output=True).returncode:
        pytest.skip(f"TeX lacks {package}")
    (folder / "notes.tex").write_text(source, encoding="utf-8")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "notes.tex"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    log = (folder / "notes.log").read_text(encoding="utf-8", errors="replace")
    assert finished.returncode == 0, log[-2000:]
    assert "Missing character" not in log
    assert "Overfull" not in log


@pytest.mark.parametrize(
    ("language", "engine", "package"), [("en", "pdflatex", "lmodern.sty"), ("zh", "xelatex", "ctexart.cls")]
)
def test_latex_compiles_with_nothing_lost_or_off_the_page(language, engine, package, tmp_path):
    compile_latex(every_kind(language).to_latex(), engine, package, tmp_path)


def test_bodies_go_into_a_lecturers_own_document(tmp_path):
    body = derive(labelled(), part="example").to_latex(standalone=False)
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,amsmath,booktabs,graphicx}"
    source = f"{preamble}\n\\begin{{document}}\\sloppy\n{body}\n{body}\\end{{document}}"
    compile_latex(source, "pdflatex", "lmodern.sty", tmp_path)
