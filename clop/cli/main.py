"""The command line's grammar. It imports nothing heavy until a command runs."""

import argparse
import io
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from clop._version import __version__
from clop.core.errors import ClopError, Option

_EXAMPLES = """\
examples:
  clop rank genes.csv --target class --cv --out ranked.csv
  clop report counts.csv --labels samples.csv --features-in rows --target state --counts
  clop cv genes.csv --target class --model "chain([s2n('f_max=50'), normalize, svc])"
  clop train genes.csv --target class --out model.clop
  clop predict model.clop new_patients.csv
  clop list svc

A model is an expression of the objects that `clop list` shows. Exit codes: 0 done, 1 bad data, file or model,
2 bad usage, 130 interrupted. `clop COMMAND --help` gives a command's options.
"""
_DEFAULT_MODEL = "by default auto; auto(f_max=10) uses at most ten features"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _column(text: str) -> str | int:
    return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else text.removeprefix("name:")


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def _data_options(parser: argparse.ArgumentParser) -> None:
    formats = "CSV, Excel, Parquet, ARFF, Orange, GEO, GCT, AnnData, 10x, LIBSVM, Matlab, NumPy or challenge data"
    parser.add_argument("data", help=formats)
    columns = "A COLUMN is a name, or a position from 0 (-1 is the last; name:7 is the name 7)."
    add = parser.add_argument_group("reading the data", columns).add_argument
    add("--target", type=_column, metavar="COLUMN", help="the labels")
    add("--labels", metavar="FILE", help="a second file of labels, joined by sample name")
    add("--features-in", choices=("columns", "rows"), help="rows, if each row is a gene")
    add("--index", type=_column, metavar="COLUMN", help="the names of the rows")
    add("--no-index", dest="index", action="store_const", const=False, help="no column is an identifier")
    add("--drop", type=_column, action="append", default=[], metavar="COLUMN", help="leave it out; may be repeated")
    add("--groups", type=_column, metavar="COLUMN", help="such as the patient; its examples are not independent")
    add("--groups-before", metavar="TEXT", help="the group is what stands before the last TEXT, as 309 in 309_12")
    adjust = "adjust p-values for it, such as age; a batch number also needs --categorical; may be repeated"
    add("--covariate", dest="covariates", type=_column, action="append", default=[], metavar="COLUMN", help=adjust)
    add("--weights", type=_column, metavar="COLUMN", help="how much each example counts, for learners and losses")
    add("--no-weights", dest="weights", action="store_const", const=False, help="ignore those that the file declares")
    add("--categorical", type=_column, action="append", default=[], metavar="COLUMN", help="its numbers are categories")
    add("--classes", nargs="+", default=[], metavar="LABEL", help="keep only the examples of these classes")
    add("--drop-incomplete", action="store_true", help="leave out examples without a label, group, covariate or weight")
    add("--positive", metavar="LABEL", help="the positive class; among several, it is set against the rest")
    add("--task", choices=("classification", "regression"), help="what numeric labels are")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--sep", type=lambda text: "\t" if text in ("tab", r"\t") else text, help="the character between cells")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", help="if the text is not UTF-8, such as cp1252")
    add("--sheet", help="of a workbook that has several")
    add("--layer", help="of an AnnData file, in place of X: raw, or a layer's name")
    add("--first-index", type=int, choices=(0, 1), help="of a LIBSVM file's features")


def _command(commands: Any, name: str, summary: str, prints_table: bool = True) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    add = parser.add_argument
    if name != "homework":
        add("--code", metavar="FILE", help="run this Python file or notebook first, for a class of your own")
    if prints_table:
        add("--format", choices=("table", "csv", "json"), default="table", help="of what is printed")
    return parser


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="clop",
        description="Feature selection with honest p-values and error rates.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"clop {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    rank = _command(commands, "rank", "rank the features, with p-values and false discovery rates")
    add = rank.add_argument
    add("--model", help="the filter; by default significance, at an FDR of 0.05")
    add("--top", type=int, metavar="N", help="rows to print; by default 20 of a table, all of CSV or JSON")
    add("--cv", action="store_true", help="also estimate a classifier's error by nested cross-validation")
    add("--out", metavar="FILE", help="write the whole ranking, as .csv or .json")
    add("--plot", metavar="FILE", help="write the FDR plot, as .png, .svg or .pdf")
    add("--markers", action="store_true", help="list each class's own features: those higher in it than in the rest")

    report = _command(
        commands, "report", "write one page with a study's plots, features, error rate and methods", False
    )
    report.add_argument("--model", help="the filter; by default significance, at an FDR of 0.05")
    report.add_argument("--out", metavar="FILE", default="report.html", help="report.html by default")

    validate = _command(commands, "cv", "estimate a model's error by cross-validation, selection included")
    validate.add_argument("--model", help=f"the model, or a param(...) of several; {_DEFAULT_MODEL}")
    validate.add_argument("--folds", help="10 by default; Inf leaves out one at a time")
    validate.add_argument("--repeats", type=int, default=1, help="times that the folds are dealt afresh")
    validate.add_argument("--splits", choices=["forward"], help="the rows are in time order: train on the past only")
    validate.add_argument("--loss", help="ber by default, or quadratic_loss for a real target; also f1, mcc, r2, ...")
    validate.add_argument("--seed", type=int, default=0, help="of the folds")
    validate.add_argument("--jobs", type=int, help="workers; -1 is all cores")
    validate.add_argument("--out", metavar="FILE", help="write the scores, as .csv or .json")
    validate.add_argument("--plot", metavar="FILE", help="write the ROC curve, or the curves of a grid")

    train = _command(commands, "train", "train a model and save it", prints_table=False)
    train.add_argument("--model", help=f"the model; {_DEFAULT_MODEL}")
    train.add_argument("--out", metavar="FILE", required=True, help="where to save it")

    predict = _command(commands, "predict", "apply a saved model to new data, and score it if that has labels")
    predict.add_argument("model", help="a file that `clop train` or save_model wrote")
    predict.add_argument("--out", metavar="FILE", help="write the predictions, as .csv or .json")
    for command in (rank, report, validate, train):
        command.add_argument("--counts", action="store_true", help="these are sequencing counts: put log_cpm first")
    for command in (rank, report, validate, train, predict):
        _data_options(command)

    listing = _command(commands, "list", "list the learning objects, or describe one")
    listing.add_argument("name", nargs="?", help="such as svc")

    homework = _command(commands, "homework", "check your filter, run it on Dexter and write the zip to hand in")
    what = homework.add_mutually_exclusive_group(required=True)
    what.add_argument("code", nargs="?", metavar="FILE", help="the Python file or notebook with your filter; it is run")
    what.add_argument(
        "--grade",
        metavar="FOLDER",
        help="for instructors: one table for the zips, Python files and notebooks in this folder. It RUNS THE "
        "STUDENTS' CODE with your rights, each in a process of its own; that is no sandbox",
    )
    add = homework.add_argument
    add("--model", help="which filter, with any options, if the file defines several")
    add("--data", default="dexter", metavar="FOLDER", help="Dexter's folder or zip; by default found or downloaded")
    add(
        "--time-limit", type=_seconds, default=300, metavar="SECONDS", help="for each graded submission; 300 by default"
    )
    add("--out", metavar="FILE", help="the zip, homework7.zip by default; with --grade, the table as .csv or .json")
    return parser


def as_flag(option: Option) -> str:
    """An option that a message mentions, as it is typed here."""
    name, value = option
    if name == "Y":
        return "--target or --labels"
    name = "covariate" if name == "covariates" else name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    values = value if isinstance(value, list) else [] if value is ... else [value]
    return " ".join(f"--{name} {shlex.quote(str(one))}" for one in values) or f"--{name}"


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    arguments.typed = list(sys.argv[1:] if argv is None else argv)
    if arguments.command is None:
        parser.print_help()
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console gets what it can show, and a file of CSV everything
        is_data = getattr(arguments, "format", "table") != "table" and not sys.stdout.isatty()
        sys.stdout.reconfigure(encoding="utf-8" if is_data else None, errors="backslashreplace")
    try:
        from clop.cli.commands import run

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"clop: warning: {message}", file=sys.stderr)
            run(arguments)
        sys.stdout.flush()
    except ClopError as error:
        print(f"clop: {error.message(as_flag)}", file=sys.stderr)
        return 1
    except MemoryError:
        print("clop: this needs more memory than is free; give fewer rows or features", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
