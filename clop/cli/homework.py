"""Homework 7 in one command. It writes a zip and sends nothing."""

import io
import zipfile
from argparse import Namespace
from typing import Any

import clop
from clop.cli import user_code
from clop.cli.output import new_axes
from clop.core.errors import ClopValueError
from clop.io.files import as_path, atomically

_FEATURES = 300
_LEVELS = (0.01, 0.05, 0.1, 0.2)


def homework(arguments: Namespace) -> None:
    ranker = _chosen(arguments)
    checked = clop.check(ranker)
    print(checked)
    D = clop.load_challenge(arguments.data)
    if D.valid is None:
        raise ClopValueError(f"{arguments.data} has no validation part")
    tested = ranker if ranker.gives_pvalues() else clop.probe(ranker)
    ranked, reference = (model.train(D.train)[1] for model in (tested, clop.Ttest()))
    method = "its own pvalue method" if ranker.gives_pvalues() else f"up to {ranked.probes.max():,} probes per feature"
    report = "\n".join(
        [
            f"# Homework 7: {ranker.name}\n",
            f"`{ranker!r}` on {D.name} ({len(D.train)} training examples, {D.train.shape[1]:,} features). The "
            f"p-values come from {method}.\n",
            f"`{checked!r}`\n",
            f"## The best {_FEATURES} features, then normalize and svc(shrinkage=0.5)\n",
            "| filter | training BER | validation BER | validation AUC |\n|---|---|---|---|",
            _row(ranker.name, ranker, D),
            _row("s2n (the baseline)", clop.s2n(), D),
            "\n## Features kept at each false discovery rate\n",
            f"| filter | {' | '.join(map(str, _LEVELS))} |\n|---|{'---|' * len(_LEVELS)}",
            *(
                f"| {name} | {' | '.join(str((clop.get_fdr(one) <= level).sum()) for level in _LEVELS)} |"
                for name, one in ((ranker.name, ranked), ("Ttest", reference))
            ),
            "\n![FDR against rank](fdr.png)\n",
        ]
    )
    axes, picture = clop.plot_fdr([ranked, reference], new_axes()), io.BytesIO()
    axes.set_title(f"{ranker.name} on {D.name}", parse_math=False)
    axes.figure.savefig(picture, format="png", dpi=130)
    source = as_path(arguments.code)
    with atomically(arguments.out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(source.name, source.read_bytes())
        archive.writestr("fdr.png", picture.getvalue())
        archive.writestr("report.md", report)
    print(
        f"\n{report[report.index('## ') : report.index('![')]}Wrote {arguments.out}: {source.name}, fdr.png, "
        "report.md. Nothing was sent."
    )


def _chosen(arguments: Namespace) -> Any:
    defined = user_code.run_file(arguments.code).values()
    own = [
        cls
        for cls in defined
        if isinstance(cls, type) and issubclass(cls, clop.Filter) and cls.__module__ == user_code.MODULE
    ]
    if arguments.model:
        return clop.parse(arguments.model).as_ranker()
    if len(own) != 1:
        names = ", ".join(cls.__name__ for cls in own)
        mend = f"choose one of {names} with --model" if own else "it needs a class such as `class my_filter(Filter):`"
        raise ClopValueError(f"{arguments.code} defines {len(own)} filters; {mend}")
    return own[0]()


def _row(name: str, ranker: Any, D: Any) -> str:
    model = clop.chain([ranker.replace(f_max=_FEATURES), clop.normalize, clop.svc(shrinkage=0.5)])
    outputs, trained = model.train(D.train)
    valid = trained.test(D.valid)
    return (
        f"| {name} | {clop.ber(outputs):.2%} | {clop.ber(valid):.2%} +- {clop.error_bar(valid):.2%} | "
        f"{clop.auc(valid):.3f} |"
    )
