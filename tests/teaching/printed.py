"""Read a handout's TeX back, so that tests judge what a student sees."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import sympy as sp
from sympy.parsing.sympy_parser import implicit_multiplication, parse_expr, standard_transformations

SUMS = ("SUMij", "SUMi")


def plain(document):
    """The Markdown without its images and the TeX that only sizes and spaces it."""
    text = re.sub(r"!\[\]\(.*?\)", "", document.to_markdown())
    for mark in (r"\left", r"\right", "\\ ", "&"):
        text = text.replace(mark, " " if mark == "\\ " else "")
    return " ".join(text.split())


def figures(document):
    images = re.findall(r"!\[\]\(data:image/svg\+xml;base64,(.*?)\)", document.to_markdown())
    return [ElementTree.fromstring(base64.b64decode(image)) for image in images]


def program_under(heading, document):
    """The objective and the constraints of the first program after a heading."""
    tex = document.to_markdown().split(f"### {heading}\n")[1].split("$$")[1]
    tex = re.sub(r"\\(begin|end)\{aligned\}|\\tag\{\d+\}|\\max_\{.*?\} \\quad|, \\quad i = 1, \\dots, n", "", tex)
    objective, constraints = re.sub(r"\\quad|&|\{\}", "", tex).split(r"\text{s.t.}")
    return objective.replace("\\\\", ""), [line.strip() for line in constraints.split("\\\\")]


def value_of(tex, letters):
    """A formula at numbers. A letter with a subscript is a vector, and `K` and `G` hold kernel and inner products."""
    for pattern, replacement in [
        (r"\\sum_\{i=1\}\^\{n\} \\sum_\{j=1\}\^\{n\}", "SUMij"),
        (r"\\sum_\{i=1\}\^\{n\}", "SUMi"),
        (r"K\(x_i, x_([ij])\)", r"Ki\1"),
        (r"\(x_i \\cdot x_j\)", "Gij"),
        (r"\\lVert x_i \\rVert\^2", "Gii"),
        (r"_([ij])\^\{\*\}", r"star_\1"),
        (r"_([ij])\^\{\((\d+)\)\}", r"\2_\1"),
        (r"\\frac\{(.*?)\}\{(.*?)\}", r"((\1)/(\2))"),
        (r"\\(left|right|bigl|bigr)|\\", ""),
        (r"\^", "**"),
    ]:
        tex = re.sub(pattern, replacement, tex)
    names = {name: sp.Symbol(name) for name in re.findall(r"[A-Za-z]\w*", tex)}
    expression = parse_expr(" ".join(tex.split()), names, (*standard_transformations, implicit_multiplication))

    def number(name):
        index = name.partition("_")[2]
        if name[0] in "KG":
            return letters[name[0]] if name.endswith("ij") else np.diag(letters[name[0]])[:, None]
        return np.expand_dims(letters[name[:-1]], "ji".index(index)) if index else letters[name]

    def evaluate(part):
        if part.is_Symbol:
            return 1 if part.name in SUMS else number(part.name)
        values = list(map(evaluate, part.args))
        if not part.is_Mul:
            return sum(values) if part.is_Add else values[0] ** values[1] if part.is_Pow else float(part)
        product = np.prod(np.broadcast_arrays(*values), axis=0)
        return product.sum() if any(str(factor) in SUMS for factor in part.args) else product

    return np.squeeze(evaluate(expression))


def formulas(document):
    """Each line of displayed mathematics, joined to the lines that continue it."""
    lines = []
    for display in document.to_markdown().split("$$")[1::2]:
        tex = re.sub(r"\\(begin|end)\{aligned\}|\\tag\{\d+\}", "", display)
        tex = re.sub(r"\\\\\s*(&\\quad \{\}|(?=&=))", "", tex)
        lines += [line.replace("&", "").strip() for line in tex.split("\\\\\n")]
    return lines


def tables(document):
    """Each table, as a dict from a heading to its column."""
    found = []
    for text in re.findall(r"(?m)(?:^\|.*\n)+", document.to_markdown()):
        header, _, *rows = ([cell.strip(" $") for cell in line.split("|")[1:-1]] for line in text.splitlines())
        found.append(dict(zip(header, zip(*rows, strict=True), strict=True)))
    return found


def exact(tex, letters=()):
    """A formula's exact value. `letters` gives the value of each piece of TeX that is no number."""
    for letter in sorted(letters, key=len, reverse=True):
        tex = re.sub(rf"(?<![\\a-z]){re.escape(letter)}", f"({letters[letter]})".replace("inf", "∞"), tex)
    tex = re.sub(r"\\left|\\right|\\ |\\quad", " ", tex).replace(r"\cdot", "*").replace(r"\infty", "∞")
    tex = tex.replace("}{", ")/(").replace(r"\frac", "").replace(r"\max", "Max").replace(r"\min", "Min")
    tex = tex.translate(str.maketrans({"{": "(", "}": ")", "^": "**", "∞": "oo"}))
    return parse_expr(tex.strip(" ,"), transformations=(*standard_transformations, implicit_multiplication))
