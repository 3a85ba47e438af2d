import os
from functools import cache
from pathlib import Path

import numba  # noqa: F401  # so that no test depends on whether an earlier one has used up the patience for compiling
import pytest
from hypothesis import settings

from clop import load_challenge, load_data

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data. Tests skip without CLOP_DATA; with it, a missing file is a failure."""
    if not os.environ.get("CLOP_DATA"):
        pytest.skip("set CLOP_DATA to the folder with the challenge data")
    return Path(os.environ["CLOP_DATA"]).resolve()


@pytest.fixture(scope="session")
def challenge(real_data):
    return cache(lambda name: load_challenge(real_data / name))


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def load(write):
    return lambda content, *target, name="table.csv", **options: load_data(write(name, content), *target, **options)
