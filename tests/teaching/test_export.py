"""The wording files, and the Markdown and LaTeX made from them."""

import html
import re
import shutil
import subprocess

import pandas as pd
import pytest

from svmqp import SVDD, HardMargin, LossRegression, SoftMargin, class_set, derive, exercise, kernels, losses, smo_steps
from svmqp.teaching import Document
from svmqp.teaching.handout import LANGUAGES, read_wording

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
        derive(SVDD(X), language),
        derive(SoftMargin([[k / 1000 + k, 0.123 * k * k] for k in range(8)], line[1]), language, part="example"),
        derive(LossRegression([[0], [1], [3]], [0, 2, 1], losses.Huber(1) + losses.Quantile(0.9)), language),
        smo_steps(SoftMargin(X, [1, 1, -1], C=0.125), language=language),
        task.mark(alpha=[-1, 9, 0.5], b=1),
        task.statement,
        task.answer_key,
    ]
    return Document("All", language, "", "".join(document.to_latex(standalone=False) for document in documents))


@pytest.mark.parametrize("language", sorted(set(LANGUAGES) - {"en"}))
def test_every_language_has_the_same_passages_and_values(language):
    def outline(wording):
        return {key: (set(re.findall(r"<<\w+>>", text)), text.count("$") % 2) for key, text in wording.items()}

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
    for name in (package, "tikz.sty"):
        if subprocess.run(["kpsewhich", name], capture_output=True).returncode:
            pytest.skip(f"TeX lacks {name}")
    (folder / "notes.tex").write_text(source, encoding="utf-8")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "notes.tex"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    log = (folder / "notes.log").read_text(encoding="utf-8", errors="replace")
    assert finished.returncode == 0, log[-2000:]
    assert "Missing character" not in log
    assert "Overfull" not in log
    return int(re.search(r"\((\d+) pages?", log.replace("\n", ""))[1])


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


def test_each_sheet_has_one_page_and_sixty_answers_share_one(tmp_path):
    assert compile_latex(class_set(60, 1, points=5).answer_table.to_latex(), "pdflatex", "lmodern.sty", tmp_path) == 1
    sheets = class_set(4, 1, margin="soft", points=5).sheets
    assert compile_latex(sheets.to_latex(), "pdflatex", "lmodern.sty", tmp_path) == 4


def test_chinese_labels_are_characters_in_an_english_handout(tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    source = derive(HardMargin(X, ["正例", "正例", "负例"]), part="example").to_latex()
    assert source.startswith("% !TEX program = xelatex")
    compile_latex(source, "xelatex", "FandolSong-Regular.otf", tmp_path)
    text = subprocess.run(["pdftotext", "notes.pdf", "-"], cwd=tmp_path, capture_output=True).stdout.decode()
    assert "正例" in text and "负例" in text and "[U+" not in text


def test_chinese_has_the_textbooks_terms_and_its_margin_is_a_distance():
    text = derive(SoftMargin(X, [1, 1, -1]), "zh").to_markdown()
    for term in ("函数间隔", "几何间隔", "极小极大问题", "极大极小问题", "弱对偶", "强对偶"):
        assert term in text
    assert not re.search("间隔(之?[内外]|宽度)", str(read_wording("zh")))
