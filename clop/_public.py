"""Everything that `from clop import *` gives."""

from clop.compose.chains import chain, group, param
from clop.core.accessors import get_fdr, get_fidx, get_names, get_pval, get_w
from clop.core.dataset import concat, data
from clop.core.errors import ClopError, ClopWarning
from clop.core.expressions import parse
from clop.core.fields import option
from clop.core.model import Model
from clop.core.overview import default, whoisclop
from clop.core.protocol import predict, test, train
from clop.evaluation.losses import auc, ber, error_bar, get_mean, loss
from clop.filters.base import Filter
from clop.filters.mean_difference import Ftest, Ttest, fisher, s2n
from clop.filters.moderated import moderated_t
from clop.filters.neighbourhood import multisurf, relief, relieff
from clop.filters.probing import probe
from clop.io.challenge import load_challenge
from clop.learners.base import Learner
from clop.learners.support_vector import svc, svr
from clop.preprocessing.base import Transform
from clop.preprocessing.scaling import normalize, shift_n_scale, standardize

__all__ = [
    "ClopError", "ClopWarning", "Filter", "Ftest", "Learner", "Model", "Transform", "Ttest", "auc", "ber", "chain",
    "concat", "data", "default", "error_bar", "fisher", "get_fdr", "get_fidx", "get_mean", "get_names", "get_pval",
    "get_w", "group", "load_challenge", "loss", "moderated_t", "multisurf", "normalize", "option", "param", "parse",
    "predict", "probe", "relief", "relieff", "s2n", "shift_n_scale", "standardize", "svc", "svr", "test", "train",
    "whoisclop",
]  # fmt: skip
