"""Results as files: tables for a spreadsheet, and entries for the challenge."""

import zipfile
from typing import Any

import numpy as np

from clop.core.accessors import get_fidx
from clop.core.errors import ClopValueError
from clop.core.model import Model
from clop.core.outputs import Decisions
from clop.core.protocol import test
from clop.evaluation.feature_tables import get_table
from clop.io.challenge import Challenge
from clop.io.challenge_layout import PARTS
from clop.io.files import atomically

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def csv_text(table: Any) -> str:
    """CSV in which a spreadsheet takes no text for a formula: such text gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        is_risky = isinstance(cell, str) and (cell.lstrip().startswith(_STARTS_A_FORMULA) or cell[:1] in ("\t", "\r"))
        return f"'{cell}" if is_risky else cell

    table = table.reset_index(drop=table.index.name is None)
    for name in table.columns:
        if table[name].dtype.kind not in "biuf":
            table[name] = table[name].map(inert)
    return table.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def save_table(table: Any, path: Any) -> None:
    """Write a trained selector's table (see `get_table`), or any data frame, as CSV that is safe to open."""
    text = csv_text(get_table(table) if isinstance(table, Model) else table)
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def save_challenge_results(trained: Any, challenge: Challenge, path: Any) -> None:
    """Write a challenge entry: a zip of name_part.resu and .conf for each part, and name.feat (counted from 1)."""
    files = {f"{challenge.name}.feat": map(str, get_fidx(trained) + 1)}
    for part in PARTS:
        if (d := getattr(challenge, part)) is not None:
            outputs = test(trained, d)
            if not isinstance(outputs, Decisions) or outputs.decides.kind != "two":
                raise ClopValueError(f"save_challenge_results: {trained.name} is not a two-class classifier")
            files[f"{challenge.name}_{part}.resu"] = map(str, np.where(outputs.X[:, 0] > 0, 1, -1))
            files[f"{challenge.name}_{part}.conf"] = map("{:.6g}".format, np.abs(outputs.X[:, 0]))
    with atomically(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, lines in files.items():
            archive.writestr(name, "".join(f"{line}\n" for line in lines))
