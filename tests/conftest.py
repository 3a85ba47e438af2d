import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from clop import load_challenge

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
