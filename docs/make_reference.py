"""Writes reference.md from the classes and functions."""

import inspect
from pathlib import Path

import clop
from clop.catalogue import overview
from clop.core.fields import spell

LECTURE = {
    "Bayesian accuracy": "bayesian_accuracy",
    "Balanced accuracy": "balanced_accuracy",
    "Bi-normal separation": "bns",
    "Odds ratio": "odds_ratio",
    "F-measure": "f_measure",
    "Chi-squared": "chi2",
    "Pearson correlation": "Pearson",
    "Means separation": "s2n",
    "T-statistic": "Ttest",
    "Group correlation": "group_correlation",
    "Relief": "relief",
    "Kolmogorov distance": "kolmogorov",
    "Bayesian measure": "bayesian_measure",
    "Kullback-Leibler divergence": "kullback_leibler",
    "Jeffreys-Matusita distance": "jeffreys_matusita",
    "Value difference metric": "value_difference",
    "Mutual information": "mutual_information",
    "Information gain ratio": "gain_ratio",
    "Symmetrical uncertainty": "symmetrical_uncertainty",
    "J-measure": "j_measure",
    "Weight of evidence": "weight_of_evidence",
    "Minimum description length": "mdl",
    "Separability split value": "ssv",
}
INTRODUCTION = """\
# Reference

Made from the code by `make reference`; `help(svc)` and `clop list svc` give the same text. Every object takes dense and
sparse data. One that holds other objects takes what they take.

## The lecture's 23 filters

The Kullback-Leibler divergence, the J-measure and the mutual information are one formula, and one implementation.
`relief` is CLOP's ratio; the textbook difference is `relieff`. A filter without a p-value gets one from `probe`.
"""


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in line)} |" for line in lines) + "\n"


def link(name):
    return f"[`{name}`](#{name.lower()})"


def prose(thing):
    text = inspect.getdoc(thing).partition("\n\nHyperparameters:")[0].partition("\n\n>>>")[0]
    return f"```text\n{text}\n```\n"


def hyperparameters(fields):
    rows = [[f"`{name}`", f"`{spell(f.default)}`".replace("`Ellipsis`", ""), f.allowed, f.help] for name, f in fields]
    return [table(["name", "default", "allowed", "meaning"], rows)] if rows else []


def page():
    parts = [INTRODUCTION, table(["in the lecture", "here"], [[row, link(name)] for row, name in LECTURE.items()])]
    cuts = clop.Filter.fields()
    for family, classes in overview.families():
        if family == "yours":
            continue
        marks = [[link(cls.__name__), *("x" * able for able in overview.abilities(cls))] for cls in classes]
        parts += [f"## {family.title()}\n", table(["", *overview.ABILITIES], marks)]
        if family == "filters":
            parts += ["Every filter and selector has these cuts:\n", *hyperparameters(cuts.items())]
        for cls in classes:
            own = [(name, field) for name, field in cls.fields().items() if field is not cuts.get(name)]
            parts += [f"### {cls.__name__}\n", prose(cls), *hyperparameters(own)]
    parts.append("## Functions\n")
    for name in sorted(clop.__all__):
        if inspect.isfunction(thing := getattr(clop, name)) or name == "data":
            signature = inspect.signature(thing)
            plain = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
            parts += [f"### {name}\n", f"`{name}{inspect.Signature(plain)}`\n", prose(thing)]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
