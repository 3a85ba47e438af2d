"""The docs' code and the examples run, and the reference matches the classes."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "homework" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S))


@pytest.fixture
def run(real_data, tmp_path):
    """Runs a command in a folder that holds Golub's files and the published studies."""
    for file in (*(real_data / "files" / "golub").iterdir(), *(real_data / "studies").iterdir()):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command):
        environment = os.environ | {"CLOP_DATA": str(real_data), "PATH": path}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr[-2000:]
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code(page, "python")], ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_python_in_the_docs(page, run):
    run(sys.executable, "-c", code(page, "python"))


def test_the_golub_walk_through(run, tmp_path):
    said = run("bash", "-ec", code(ROOT / "docs" / "files.md", "sh"))
    assert "nested cross-validation" in said and int(re.search(r"(\d+) of 34 wrong", said)[1]) < 8
    assert len((tmp_path / "genes.csv").read_text().splitlines()) == 7130


def test_the_study_walk_through(run, tmp_path):
    said = run("bash", "-ec", code(ROOT / "docs" / "study.md", "sh"))
    assert "keeps 4,953 of" in said and "72 groups" in said and (tmp_path / "airway.html").stat().st_size > 100_000


def test_the_tutorial(run):
    execute = "import nbclient, nbformat, sys; nbclient.execute(nbformat.read(sys.argv[1], 4), cwd='.')"
    run(sys.executable, "-W", "ignore", "-c", execute, ROOT / "docs" / "tutorial.ipynb")


@pytest.mark.parametrize("name", ["fdr_figures", "compare_filters", "lecture_pictures", "colon_genes"])
def test_figure_examples(name, run, tmp_path):
    run(sys.executable, ROOT / "examples" / f"{name}.py")
    assert len(list((tmp_path / "figures").glob("*.png"))) == 1


def test_the_challenge_table(run):
    assert "| Arcene | 14.7% | 11.9% |" in run(sys.executable, ROOT / "examples" / "nips2003.py", "arcene")


def test_the_reference_is_current():
    maker = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert len(maker["LECTURE"]) == 23 and all(f"### {name}\n" in maker["page"]() for name in maker["LECTURE"].values())
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == maker["page"](), "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, section in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(encoding="utf-8"), re.M)
        assert section in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_handout_prints_what_it_says(run):
    source = code(ROOT / "homework" / "README.md", "python")
    words, error = re.findall(r"print\(.*  # ([0-9.]+)", source)
    printed = run(sys.executable, "-c", source).split()
    assert printed[-2] == words and f"{float(printed[-1]):.4f}" == error
