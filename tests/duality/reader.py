"""Computes what a printed formula says, as a reader would, from its text and the values of its letters."""

import re

import numpy as np
from scipy import sparse
from scipy.special import huber, kl_div

LOWERED = str.maketrans("₀₁₂₃₄₅₆₇₈₉₊₋₍₎ᵢⱼₖₗₘₙₚᵣₛₜ", "0123456789+-()ijklmnprst")
RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
BELOW = r"_\{[^}]*\}|_[^{]|[₀-₉₊₋₍₎ᵢⱼₖₗₘₙₚᵣₛₜ∞]+(?:,[₀-₉ᵢⱼₖₗₘₙₚᵣₛₜ]+)*"
FUNCTIONS = {
    "log": np.log,
    "exp": np.exp,
    "√": np.sqrt,
    "max": lambda *a: np.max(np.broadcast_arrays(*a), 0),
    "min": lambda *a: np.min(np.broadcast_arrays(*a), 0),
    "kl_div": kl_div,
    "huber": lambda u, M: 2 * huber(M, u),
    "hstack": lambda *a: np.hstack(a),
    "vstack": lambda *a: np.vstack(a),
    "diag": np.diag,
    "tr": np.trace,
    "σₘₐₓ": lambda A: np.linalg.norm(A, 2),
    "λₘₐₓ": lambda A: np.linalg.eigvalsh(A)[-1],
}
NORMS = {"": None, "F": None, "∞": np.inf, "*": "nuc"}


class Reader:
    """Each rule reads on from `self.text`, and gives a function of the running indices."""

    def __init__(self, letters, kernel=np.dot, **given):
        self.values = {tuple(letter): leaf.value for leaf, letter in letters._letters.items()}
        self.values = {key: v.toarray() if sparse.issparse(v) else v for key, v in self.values.items()}
        self.values |= {tuple(letter): rows for letter, rows in letters.subsets.items()}
        self.values |= {(name, "", ""): value for name, value in given.items()}
        self.functions = FUNCTIONS | {"K": kernel}

    def value(self, text):
        return self.sides(text)[0][0]

    def sides(self, text):
        """For each value of the indices after "for all", the value of each side of the relation."""
        formula, _, indices = text.partition("  for all ")
        sides = []
        for self.text in re.split(r" [=≤≥⪰] (?![^[]*\])", formula):
            self.bars = []
            sides.append(self.sum())
            assert not self.text, (text, self.text)

        def everywhere(at, left):
            if not left:
                return [[side(at) for side in sides]]
            return [row for rows in self.each(left[0], lambda at: everywhere(at, left[1:]), at) for row in rows]

        return everywhere({}, indices.split(", ") if indices else [])

    def each(self, index, body, at):
        name, _, domain = index.translate(LOWERED).partition("∈")
        if domain:
            rows = self.values[domain[0], domain[1:], ""]
            return [body(at | {name: (row, k, len(rows))}) for k, row in enumerate(rows)]
        found = []
        # An index that stands only in [i = j] has no end, but its later terms are 0.
        for k in range(40):
            try:
                found.append(body(at | {name: (k, k, None)}))
            except IndexError:
                if not k:
                    raise
                break
        return found

    def take(self, pattern):
        found = re.match(pattern, self.text)
        self.text = self.text[found.end() :] if found else self.text
        return found and found[0]

    def below(self):
        return (self.take(BELOW) or "").translate(LOWERED).strip("_{}")

    def sum(self):
        terms = [(-1 if self.take(" *−") else 1, self.term())]
        while sign := self.take(" +[+−] "):
            terms.append((-1 if "−" in sign else 1, self.term()))
        return lambda at: sum(sign * term(at) for sign, term in terms)

    def term(self):
        steps = [("", self.factor())]
        while self.text and not re.match(r" +[+−:] |[,)⟩]", self.text) and self.text[0] not in self.bars[-1:]:
            steps.append((self.take("[∘/]") or "", self.factor()))

        def product(at):
            value = 1
            for operator, factor in steps:
                other = factor(at)
                if operator or not np.ndim(value) or not np.ndim(other):
                    value = value / other if operator == "/" else value * other
                else:
                    value = np.outer(value, other) if np.ndim(value) == 1 else value @ other
            return np.squeeze(value) if np.shape(value)[:1] == (1,) and value.size == 1 else value

        return product

    def factor(self):
        self.take(" *")
        if operator := self.take(r"(Σ|max|min)(?=[_ᵢⱼₖₗₘₙ])"):
            index, body = self.below(), self.term()
            combine = {"Σ": np.sum, "max": np.max, "min": np.min}[operator]
            return lambda at: combine(self.each(index, body, at), 0)
        base = self.atom()
        if power := self.take(r"[⁰¹²³⁴-⁹⁻]+|\^\{[^}]*\}"):
            top, _, bottom = power.translate(RAISED).strip("^{}").partition("/")
            return lambda at: base(at) ** (float(top) / float(bottom or 1))
        return (
            (lambda at: np.atleast_2d(base(at)) if np.ndim(base(at)) < 2 else np.transpose(base(at)))
            if self.take("ᵀ")
            else base
        )

    def listed(self, opening, closing):
        self.bars.append(closing)
        parts = [self.sum()]
        while self.take(", "):
            parts.append(self.sum())
        if index := self.take(r" : all .(∈[A-Z][₀-₉₊₋]*)?"):
            body = parts[0]
            parts = [lambda at: np.array(self.each(index[7:], body, at))]
        assert self.take(re.escape(self.bars.pop())), (opening, self.text)
        return parts

    def atom(self):
        if number := self.take(r"½|[0-9][0-9.]*(e-?[0-9]+)?"):
            return lambda at: 0.5 if number == "½" else float(number)
        if name := self.take(f"({'|'.join(self.functions)})\\("):
            parts = self.listed(name, ")")
            return lambda at: self.functions[name[:-1]](*(part(at) for part in parts))
        if self.take("⟨"):
            a, b = self.listed("⟨", "⟩")
            return lambda at: np.sum(a(at) * b(at))
        if self.take(r"\|"):
            (u,) = self.listed("|", "|")
            return lambda at: abs(u(at))
        if self.take("‖"):
            (u,), order = self.listed("‖", "‖"), self.below()
            top, _, bottom = order.partition("/")
            return lambda at: np.linalg.norm(u(at), NORMS[order] if order in NORMS else float(top) / float(bottom or 1))
        if self.take(r"\("):
            (u,), labels = self.listed("(", ")"), self.below()
            return lambda at: self.entry(u(at), labels, at)
        if member := self.take(r"\[.∈[^]]*\]"):
            return lambda at: at[member[1]][0] in self.position(member[3:-1].translate(LOWERED), -1, at)
        if equal := self.take(r"\[[^]]*\]"):
            return lambda at: len({self.position(label, -1, at) for label in equal[1:-1].split(" = ")}) == 1
        if self.take("Id"):
            labels = self.below()
            return lambda at: self.entry(np.eye(self.values["X", "", ""].shape[1]), labels, at)
        if self.take("𝟏"):
            return lambda at: np.float64(1)
        base = self.take("|".join([*(re.escape(key[0]) for key in self.values if len(key[0]) > 1), "."]))
        below, above = self.below(), (self.take("[*′⁺⁻]+(?![¹²])|[*′]+") or "").replace("⁺", "+").replace("⁻", "-")
        for key in sorted(
            self.values, key=lambda key: (key[0] != ("X" if base == "x" and below else base), -len(key[1]))
        ):
            if base in (key[0], key[0].lower()) and key[2] == above and key[1] in ("", below.split(",")[0]):
                return lambda at, key=key: self.entry(np.squeeze(self.values[key]), below.removeprefix(key[1]), at)
        raise AssertionError(f"no letter {base} {below} {above}")

    def entry(self, value, labels, at):
        labels = re.findall(r"[A-Z][+\-\d]?(?:\([^,]*\))?|[a-z:]|\d+", labels)
        return np.asarray(value)[tuple(self.position(*each, at) for each in zip(labels, np.shape(value), strict=False))]

    def position(self, label, size, at):
        if label in at:
            row, rank, members = at[label]
            return rank if size == members else row
        if label[0].isupper():
            name, _, inner = label.partition("(")
            rows = self.values[name[0], name[1:], ""]
            return rows[self.position(inner[:-1], len(rows), at)] if inner else rows
        return slice(None) if label == ":" else int(label)
