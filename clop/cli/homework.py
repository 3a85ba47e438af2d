"""Homework 7 in one command. It writes a zip and sends nothing."""

import io
import textwrap
import zipfile
from argparse import Namespace
from collections.abc import Sequence

import clop
from clop.cli.assessment import FEATURES, Assessment, Homework, validated_challenge
from clop.cli.output import new_axes
from clop.core.errors import ClopValueError
from clop.io.files import as_path, atomically

MODEL_ENTRY = "filter.txt"  # the filter's expression, so that grading runs the same one
_LEVELS = (0.01, 0.05, 0.1, 0.2)
_RANKS_SHOWN = 5000


def homework(arguments: Namespace) -> None:
    work = Homework(arguments.code, arguments.model)
    own = work.assess(validated_challenge(arguments.data))
    tables, source = _tables(own, work.name), as_path(arguments.code)
    with atomically(arguments.out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(source.name, source.read_bytes())
        archive.writestr("fdr.png", _picture(own, work.name))
        archive.writestr("report.md", _report(work, own, tables))
        archive.writestr(MODEL_ENTRY, arguments.model or work.name)
    print(f"{work.verdict}\n\n{tables}\nWrote {arguments.out}: {source.name}, fdr.png, report.md. Nothing was sent.")
    if work.complaints:
        raise ClopValueError("the zip is written, with this complaint in its report:\n" + "\n".join(work.complaints))


def _report(work: Homework, own: Assessment, tables: str) -> str:
    rows, width = own.D.train.shape
    method = f"up to {own.tested.probes.max():,} probes per feature" if own.uses_probes else "its own pvalue method"
    parts = [
        f"# Homework 7: {work.name}\n",
        f"On {own.D.name} ({rows} training examples, {width:,} features), with p-values from {method}:\n",
        _verbatim([repr(work.ranker), work.verdict]),
        *(["## Complaints\n", _verbatim(work.complaints)] if work.complaints else []),
        tables,
        "![FDR against rank](fdr.png)\n",
    ]
    return "\n".join(parts)


def _verbatim(texts: Sequence[str]) -> str:
    return textwrap.indent("\n".join(texts), "    ") + "\n"


def _tables(own: Assessment, title: str) -> str:
    D, errors, kept = own.D, [], []
    for name, one in ((title, own), ("s2n (the baseline)", Assessment(clop.s2n(), D))):
        share = "unknown" if one.planted is None else f"{one.planted:.2%}"
        valid_ber = f"{one.valid_ber:.2%} +- {one.error_bar:.2%}"
        errors.append([name, f"{one.train_ber:.2%}", valid_ber, f"{one.valid_auc:.3f}", share])
        kept.append([name, *(_discoveries(*one.discoveries(level)) for level in _LEVELS)])
    truth = (
        "The organisers planted random probes among the features. Useless real features are false discoveries too, so\n"
        "the planted share should stay below the estimated rate.\n\n"
    )
    return (
        f"## The best {FEATURES} features, then normalize and svc\n\n"
        + _table(["filter", "training BER", "validation BER", "validation AUC", "planted probes"], errors)
        + "\n## Features kept at each estimated false discovery rate\n\n"
        + truth * (D.is_probe is not None)
        + _table(["filter", *map(str, _LEVELS)], kept)
    )


def _discoveries(kept: int, planted: int | None) -> str:
    return f"{kept} ({planted / kept:.1%} planted)" if kept and planted is not None else str(kept)


def _table(head: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (head, ["---"] * len(head), *rows))


def _picture(own: Assessment, title: str) -> bytes:
    axes, picture = new_axes(), io.BytesIO()
    clop.plot_fdr({title: own.tested}, axes, top=_RANKS_SHOWN, is_probe=own.D.is_probe)
    axes.set_title(f"{title} on {own.D.name}", parse_math=False)
    axes.figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
