"""One table for a class's homework. Each submission runs in a process of its own, which is this module."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from argparse import Namespace
from pathlib import Path, PurePosixPath
from typing import Any

from clop.cli.assessment import Homework, validated_challenge
from clop.cli.homework import MODEL_ENTRY
from clop.cli.output import deliver, note, printable
from clop.core.errors import ClopError, ClopValueError
from clop.core.workers import progress
from clop.io.files import as_path, check_unpacked_size

_SOURCES = (".py", ".ipynb")
_LEVEL = 0.1
_RESULT = "result.json"
_COLUMNS = ("submission", "verdict", "filter", "valid_ber", "valid_auc", "planted_share", "pvalues")
_COUNTS = (f"kept_at_fdr_{_LEVEL}", "planted_among_kept", "seconds")


def grade(arguments: Namespace) -> None:
    import pandas as pd

    folder = as_path(arguments.grade)
    if not folder.is_dir():
        raise ClopValueError(f"--grade: {arguments.grade} is not a folder; put the submissions in one")
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    submissions = [path for path in found if path.suffix.lower() in (".zip", *_SOURCES) and not _is_hidden(path)]
    if not submissions:
        raise ClopValueError(f"--grade: {arguments.grade} holds no .zip, .py or .ipynb file")
    if skipped := [path.as_posix() for path in found if path not in submissions and not _is_hidden(path)]:
        note(printable(f"not graded, being no .zip, .py or .ipynb file: {', '.join(skipped)}"))
    _ = validated_challenge(arguments.data).is_probe  # any download happens once, and on nobody's clock
    rows = [
        {"submission": path.as_posix()} | _graded(folder / path, arguments.data, arguments.time_limit)
        for path in progress(submissions, len(submissions), "homework")
    ]
    table = pd.DataFrame(rows, columns=[*_COLUMNS, *_COUNTS, "complaint", "note"])
    deliver(table.astype(dict.fromkeys(_COUNTS, "Int64")), arguments)


def _is_hidden(path: Path | PurePosixPath) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in path.parts)


def _graded(submission: Path, source: str, time_limit: float) -> dict[str, Any]:
    import psutil

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # -P keeps a student's numpy.py or clop.py from standing in for the real one.
        command = [sys.executable, "-P", "-m", "clop.cli.grading", str(submission), source, scratch]
        start, silent = time.monotonic(), dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = psutil.Popen(command, **silent)
        try:
            failure = f"its process ended early, with the exit code {process.wait(time_limit)}"
        except psutil.TimeoutExpired:
            failure = f"it was stopped after {time_limit:g} seconds; --time-limit allows more"
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for running in (*process.children(recursive=True), process):
                    running.kill()
                process.wait()
        result = Path(scratch, _RESULT)
        row = json.loads(result.read_text()) if result.exists() else {"verdict": "does not run", "complaint": failure}
    return row | {"seconds": round(time.monotonic() - start)}


def _row(submission: Path, source: str, scratch: Path) -> dict[str, Any]:
    if submission.suffix.lower() == ".zip":
        name, model = _unpacked(submission, scratch)
    else:
        name, model = Path(shutil.copy(submission, scratch)).name, None
    D = validated_challenge(source)
    sys.path.append(str(scratch))
    with contextlib.chdir(scratch):
        work = Homework(name, model, takes_last=True)
        assessment = work.assess(D)
    return {
        "verdict": "complaint" if work.complaints else "passes",
        "filter": repr(work.ranker),
        "valid_ber": assessment.valid_ber,
        "valid_auc": assessment.valid_auc,
        "planted_share": assessment.planted,
        "pvalues": "probes" if assessment.uses_probes else "table",
        **dict(zip(_COUNTS, assessment.discoveries(_LEVEL), strict=False)),
        "complaint": " ".join(work.complaints),
        "note": "; ".join(work.notes),
    }


def _unpacked(submission: Path, scratch: Path) -> tuple[str, str | None]:
    """The name of the file that defines the filter, and the filter's expression if the zip records it."""
    with zipfile.ZipFile(submission) as archive:
        check_unpacked_size(archive, submission.name)
        entries = {PurePosixPath(entry): entry for entry in archive.namelist()}
        files = {
            path.name: archive.read(entry)
            for path, entry in entries.items()
            if (path.suffix.lower() in _SOURCES or path.name == MODEL_ENTRY) and not _is_hidden(path)
        }
    model = files.pop(MODEL_ENTRY, b"").decode(errors="replace") or None
    for name, content in files.items():
        (scratch / Path(name).name).write_bytes(content)
    sources = [name for name, content in files.items() if len(files) == 1 or b"Filter)" in content]
    if len(sources) != 1:
        raise ClopValueError(
            f"the zip holds {len(sources)} files that define a filter; it must hold one, and no other zip"
        )
    return sources[0], model


def _main(submission: str, source: str, scratch: str) -> None:
    try:
        row = _row(Path(submission), source, Path(scratch))
    except Exception as error:  # whatever a submission does, it gets its row
        words = str(error) if isinstance(error, ClopError) else f"{type(error).__name__}: {error}"
        row = {"verdict": "does not run", "complaint": words}
    row["complaint"] = " ".join(row["complaint"].split())
    Path(scratch, _RESULT).write_text(json.dumps(row))


if __name__ == "__main__":
    _main(*sys.argv[1:])
