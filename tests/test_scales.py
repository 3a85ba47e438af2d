"""No wrong number from any object, whatever the scale of a column. A new object is tested by existing.

All data is synthetic. For one object: pytest tests/test_scales.py -k svc
"""

import faulthandler
import sys

import pytest
from test_catalogue import NAMES, example

from clop import *
from clop.interop.scale_laws import faults_on_hard_columns

pytestmark = pytest.mark.filterwarnings("ignore::clop.core.errors.ClopWarning")

# Settings that take another route through the arithmetic than the defaults do.
VARIANTS = [
    *(f"{name}('degree=0;gamma=[]')" for name in ("svc", "svr", "kridge", "klogistic", "lssvm", "one_class_svm")),
    "one_class_svm('degree=1;gamma=0')",
    "Ttest('eqvar=0')",
    "chi2('binning=width')",
    "mrmr('criterion=F')",
    "probe(Pearson, 'p_num=400')",
    "probe(moderated_t, 'p_num=400')",
    "probe(relieff, 'p_num=40')",
    "knn('k=3')",
    "standardize('center=0')",
    "normalize('center=1')",
]
NARROW, MOSTLY_EMPTY = 4, 36  # columns; sparse data takes routes of its own only if it is mostly zeros


def model_called(name):
    return parse(name) if name in VARIANTS else example(name)


@pytest.fixture(autouse=True)
def a_hang_ends_the_run():
    """With a traceback. No signal could stop a compiled loop."""
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, target) for name in NAMES + VARIANTS for target in model_called(name).tags.accepted_targets],
)
def test_hard_columns(name, target):
    faults = list(faults_on_hard_columns(model_called(name), target, MOSTLY_EMPTY if target == "two" else NARROW))
    assert not faults, "\n".join(map(str, faults))
