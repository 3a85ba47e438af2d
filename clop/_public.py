"""Everything that `from clop import *` gives."""

from clop.automatic.model import auto
from clop.catalogue.expressions import parse
from clop.catalogue.overview import default, whoisclop
from clop.compose.boosting import gentleboost
from clop.compose.calibration import calibrated
from clop.compose.chains import chain, param
from clop.compose.committees import bagging, ensemble, one_vs_one, one_vs_rest
from clop.core.accessors import get_fdr, get_fidx, get_names, get_pval, get_w
from clop.core.concatenation import concat
from clop.core.dataset import data
from clop.core.errors import ClopError, ClopWarning
from clop.core.fields import option
from clop.core.members import group
from clop.core.model import Model
from clop.core.protocol import predict, predict_proba, test, train
from clop.evaluation.comparison import compare, permutation_test
from clop.evaluation.cross_validation import cv, gridsel
from clop.evaluation.feature_tables import get_table, markers
from clop.evaluation.intervals import get_interval
from clop.evaluation.losses import auc, ber, error_bar, get_mean, loss
from clop.evaluation.stability import stability
from clop.evaluation.tables import get_scores
from clop.filters.base import Filter
from clop.filters.binary_tables import bns, f_measure, odds_ratio
from clop.filters.correlation import Pearson, Spearman, aucfs
from clop.filters.from_models import embedded
from clop.filters.information import (
    gain_ratio,
    j_measure,
    kullback_leibler,
    mdl,
    mutinf,
    mutual_information,
    symmetrical_uncertainty,
    weight_of_evidence,
)
from clop.filters.mean_difference import Ftest, Ttest, fisher, s2n
from clop.filters.moderated import moderated_t
from clop.filters.neighbourhood import multisurf, relief, relieff
from clop.filters.probing import probe
from clop.filters.redundancy import cfs, cmim, fcbf, group_correlation, jmi, mrmr
from clop.filters.reweighting import reweight
from clop.filters.significance import significance
from clop.filters.simple_counts import TP, Zfilter, rmconst, variance
from clop.filters.table_distances import (
    balanced_accuracy,
    bayesian_accuracy,
    bayesian_measure,
    chi2,
    jeffreys_matusita,
    kolmogorov,
    ssv,
    value_difference,
)
from clop.interop.adapters import as_sklearn, from_sklearn
from clop.interop.checker import check
from clop.io.challenge import load_challenge
from clop.io.loading import load_data
from clop.io.models import load_model, save_model
from clop.io.results import save_challenge_results, save_table
from clop.learners.base import Learner
from clop.learners.boosted_trees import boosted_trees
from clop.learners.least_squares_svm import lssvm
from clop.learners.logistic_models import klogistic, logistic
from clop.learners.mixtures import mixture
from clop.learners.neural_network import neural
from clop.learners.perceptrons import kernel_perceptron, margin_perceptron, perceptron
from clop.learners.ridge import kridge
from clop.learners.scale_free_ridge import rls
from clop.learners.simple import bias, knn, naive, zarbi
from clop.learners.sparse_linear import l1svm, lasso
from clop.learners.support_vector import svc, svr
from clop.learners.trees import extra_trees, logitboost, rf, tree
from clop.learners.unsupervised import one_class_svm, svm_clustering, svm_density
from clop.plots.decisions import plot_decision
from clop.plots.features import plot_features, plot_heatmap, plot_samples, plot_volcano
from clop.plots.paths import plot_path
from clop.plots.selection import plot_curve, plot_grid, plot_roc, plot_stability
from clop.plots.significance import plot_fdr
from clop.preprocessing.base import Transform
from clop.preprocessing.cleaning import impute, one_hot, subsample
from clop.preprocessing.compositions import clr, log_cpm
from clop.preprocessing.elementwise import binarize, take_log, take_sqrt, tfidf
from clop.preprocessing.projections import convolve, exp_ker, gauss_ker, pc_extract
from clop.preprocessing.scaling import normalize, shift_n_scale, standardize
from clop.preprocessing.target_coding import code_categorical
from clop.selectors.by_weights import l0, l1_arom, l2_arom, rfe, rffs, svcrfe, xrfe
from clop.selectors.consensus import rank_aggregate, stability_selection
from clop.selectors.gram_schmidt import gs
from clop.selectors.needed import conditional, knockoff
from clop.selectors.wrappers import annealing, backward, floating, forward, genetic

__all__ = [
    "ClopError", "ClopWarning", "Filter", "Ftest", "Learner", "Model", "Pearson", "Spearman", "TP", "Transform",
    "Ttest", "Zfilter", "annealing", "as_sklearn", "auc", "aucfs", "auto", "backward", "bagging", "balanced_accuracy",
    "bayesian_accuracy", "bayesian_measure", "ber", "bias", "binarize", "bns", "boosted_trees", "calibrated", "cfs",
    "chain", "check", "chi2", "clr", "cmim", "code_categorical", "compare", "concat", "conditional", "convolve", "cv",
    "data", "default", "embedded", "ensemble", "error_bar", "exp_ker", "extra_trees", "f_measure", "fcbf", "fisher",
    "floating", "forward", "from_sklearn", "gain_ratio", "gauss_ker", "genetic", "gentleboost", "get_fdr", "get_fidx",
    "get_interval", "get_mean", "get_names", "get_pval", "get_scores", "get_table", "get_w", "gridsel", "group",
    "group_correlation", "gs", "impute", "j_measure", "jeffreys_matusita", "jmi", "kernel_perceptron", "klogistic",
    "knn", "knockoff", "kolmogorov", "kridge", "kullback_leibler", "l0", "l1_arom", "l1svm", "l2_arom", "lasso",
    "load_challenge", "load_data", "load_model", "log_cpm", "logistic", "logitboost", "loss", "lssvm",
    "margin_perceptron", "markers", "mdl", "mixture", "moderated_t", "mrmr", "multisurf", "mutinf",
    "mutual_information", "naive", "neural", "normalize", "odds_ratio", "one_class_svm", "one_hot", "one_vs_one",
    "one_vs_rest", "option", "param", "parse", "pc_extract", "perceptron", "permutation_test", "plot_curve",
    "plot_decision", "plot_fdr", "plot_features", "plot_grid", "plot_heatmap", "plot_path", "plot_roc", "plot_samples",
    "plot_stability", "plot_volcano", "predict", "predict_proba", "probe", "rank_aggregate", "relief", "relieff",
    "reweight", "rf", "rfe", "rffs", "rls", "rmconst", "s2n", "save_challenge_results", "save_model", "save_table",
    "shift_n_scale", "significance", "ssv", "stability", "stability_selection", "standardize", "subsample", "svc",
    "svcrfe", "svm_clustering", "svm_density", "svr", "symmetrical_uncertainty", "take_log", "take_sqrt", "test",
    "tfidf", "train", "tree", "value_difference", "variance", "weight_of_evidence", "whoisclop", "xrfe", "zarbi",
]  # fmt: skip
