"""What commands print and write."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from clop.core.errors import ClopValueError
from clop.io.files import as_path, atomically
from clop.io.results import csv_text

_PICTURES = (".png", ".svg", ".pdf")
_CHALLENGE_FILES = (".param", ".data", ".labels")


def note(message: str) -> None:
    """Remarks go to standard error, so that what is printed can be piped."""
    print(message, file=sys.stderr)


def check_outputs(arguments: Namespace, writes_table: bool) -> None:
    """Before any work: no output may be an input, lie in an input folder's data, or lack its folder."""
    given = vars(arguments)
    read = ["data", "labels", "code", *["model"] * (arguments.command == "predict")]
    inputs = [as_path(given[name]) for name in read if given.get(name)]
    for folder in [path.parent if path.suffix.lower() in _CHALLENGE_FILES else path for path in inputs]:
        # A challenge's files lie side by side, in a folder below, or one level up.
        nearby = (file for pattern in ("*", "*/*", "*/*/*", "../*") for file in folder.glob(pattern) if folder.is_dir())
        inputs += [file for file in nearby if file.suffix.lower() in _CHALLENGE_FILES]
    outputs = [as_path(given[name]) for name in ("out", "plot") if given.get(name)]
    for path in outputs:
        if path.is_file() and any(other.exists() and path.samefile(other) for other in inputs):
            raise ClopValueError(f"{path} is an input of this command; write the result somewhere else")
        if not path.resolve().parent.is_dir():
            raise ClopValueError(f"cannot write {path}: its folder does not exist")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ClopValueError("--out and --plot name the same file")
    if given.get("plot") and Path(arguments.plot).suffix.lower() not in _PICTURES:
        raise ClopValueError(f"--plot must end in one of {', '.join(_PICTURES)}")
    if arguments.command == "report" and Path(arguments.out).suffix.lower() not in (".html", ".htm"):
        raise ClopValueError("--out must end in .html")
    if given.get("out") and writes_table and Path(arguments.out).suffix.lower() not in (".csv", ".json"):
        raise ClopValueError("--out must end in .csv or .json")


def printable(text: Any) -> Any:
    """Control characters in users' names would act on the terminal."""
    return text if not isinstance(text, str) or text.isprintable() else repr(text)[1:-1]


def _rendered(table: Any, form: str) -> str:
    if form == "csv":
        return csv_text(table)
    table = table.reset_index(drop=table.index.name is None)
    if form == "json":
        table = table.astype(object).where(table.notna(), None).replace({float("inf"): "Inf", float("-inf"): "-Inf"})
        return json.dumps(table.to_dict("records"), indent=1, default=str, allow_nan=False) + "\n"
    if not len(table):
        return ""
    table = table.dropna(axis=1, how="all")
    return table.map(printable).to_string(index=False, float_format="{:.4g}".format) + "\n"


def deliver(table: Any, arguments: Namespace, printed: Any = None) -> None:
    if out := vars(arguments).get("out"):
        with atomically(out) as draft:
            draft.write_text(_rendered(table, Path(out).suffix.lower()[1:]), encoding="utf-8")
    sys.stdout.write(_rendered(table if printed is None else printed, arguments.format))


def new_axes() -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(7.2, 4.8), layout="constrained").subplots()


def save_plot(ax: Any, path: str) -> None:
    with atomically(path) as draft:
        ax.figure.savefig(draft, format=Path(path).suffix.lower()[1:], dpi=130)
