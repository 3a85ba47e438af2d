"""The Relief family and the redundancy filters, against their definitions."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import f_classif
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score
from synthetic import fitted, levels, planted, regression, scores, thinned

from clop import *
from clop.core.observations import Observations
from clop.numerics import neighbours


def relief_by_definition(name, X, y, k, categorical=()):
    rows, real = len(X), len(set(y)) > 9
    apart = np.abs(X[:, None] - X) / (1 if name == "relief" else np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    apart[:, :, categorical] = np.sign(apart[:, :, categorical])
    D = np.round(np.nanmean(apart ** (2 if name == "relief" else 1), axis=2), 10)
    weights = np.zeros((2, rows, rows))
    for i in range(rows):
        order = np.array([j for j in np.argsort(D[i], kind="stable") if j != i])
        same = np.abs(y[order] - y[i]) < y.std(ddof=1) if real else y[order] == y[i]
        if name == "multisurf":
            near = D[i, order] < D[i, order].mean() - D[i, order].std() / 2
            for side, chosen in enumerate((near & ~same, near & same)):
                weights[side, i, order[chosen]] = 1 / max(chosen.sum(), 1) / rows
        elif real:
            weights[0, i, order[:k]] = np.abs(y[order[:k]] - y[i]) / np.ptp(y)
            weights[1, i, order[:k]] = 1 - weights[0, i, order[:k]]
        else:
            weights[1, i, order[same][:k]] = 1 / k / rows
            for others in [~same] if name == "relief" else [y[order] == c for c in set(y) - {y[i]}]:
                weights[0, i, order[others][:k]] = others.sum() / (~same).sum() / k / rows
    means = np.einsum("sij,ijf->sf", weights, np.nan_to_num(apart)) / np.einsum(
        "sij,ijf->sf", weights, ~np.isnan(apart)
    )
    miss, hit = means * (1 if real and name != "multisurf" else weights.sum(axis=(1, 2))[:, None])
    return miss / hit if name == "relief" else miss - hit


@pytest.mark.parametrize("name", ["relief", "relieff", "multisurf"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("case", ["two", "many", "real", "ties", "missing", "categories", "blocks"])
def test_relief_family(name, form, case, monkeypatch):
    X, y = {"real": regression(50), "many": planted(50, 8, 3), "ties": levels(50, 8, 3), "blocks": planted(300, 8)}.get(
        case, planted(50, 8, share=0.3)
    )
    X, categorical = thinned(X, 0.7), [1, 4] * (case == "categories")
    X[:, categorical] = np.round(X[:, categorical])
    if case == "missing":
        X[np.random.default_rng(0).random(X.shape) < 0.08] = np.nan
    if case == "blocks":
        monkeypatch.setattr(neighbours, "BLOCK_CELLS", 1)
    ours = scores(parse(name + "(k_num=3)" * (name != "multisurf")), form(X), y, categorical=categorical)
    np.testing.assert_allclose(ours, relief_by_definition(name, X, y, 3, categorical), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("model", [relief(), relieff(), multisurf()])
def test_relief_probes_are_the_features_when_not_shuffled(model):
    X, y = planted(40, 8)
    for form in (np.array, sparse.csr_array):
        d = data(form(thinned(X, 0.5)), y)
        unshuffled = model._nulls(d, Observations.as_they_are(d).shuffles)[0].scores(d, np.tile(np.arange(40), (2, 1)))
        np.testing.assert_allclose(unshuffled, [get_w(train(model, d)[1])] * 2, atol=1e-10)


def test_relief_memory_does_not_grow_with_the_square_of_the_rows():
    d = data(*planted(9000, 5))
    train(relief, d[:50])
    tracemalloc.start()
    kept = get_fidx(train(relief("f_max=3"), d)[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 9000**2 / 4 and set(kept) == {0, 1, 2}


def greedy(first, criterion, picks):
    chosen = [int(np.argmax(first))]
    while len(chosen) < picks:
        chosen.append(max((j for j in range(len(first)) if j not in chosen), key=lambda j: criterion(j, chosen)))
    return chosen


def redundant_levels():
    X, y = levels(150, 9, 3)
    X[:, 5] = np.where(np.arange(150) % 7, X[:, 0], X[:, 5])
    return X.astype(int), y


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "text", ["mrmr()", "mrmr('quotient')", "mrmr('criterion=F')", "jmi()", "cmim()", "group_correlation()"]
)
def test_order_of_picking(text, form):
    X, y = redundant_levels()
    r, F = np.abs(np.corrcoef(X.T, y)), f_classif(X, y)[0]
    bits = np.array([[mutual_info_score(a, b) for a in (*X.T, y)] for b in X.T]) / np.log(2)

    def joint(j, s):
        return mutual_info_score(X[:, j] * 3 + X[:, s], y) / np.log(2)

    first, criterion = {
        "mrmr()": (bits[:, -1], lambda j, S: bits[j, -1] - bits[j, S].mean()),
        "mrmr('quotient')": (bits[:, -1], lambda j, S: bits[j, -1] / bits[j, S].mean()),
        "mrmr('criterion=F')": (F, lambda j, S: F[j] / r[j, S].mean()),
        "jmi()": (bits[:, -1], lambda j, S: sum(joint(j, s) for s in S)),
        "cmim()": (bits[:, -1], lambda j, S: min(bits[j, -1], *(joint(j, s) - bits[s, -1] for s in S))),
        "group_correlation()": (
            r[-1, :-1],
            lambda j, S: r[-1, [*S, j]].sum() / np.sqrt(r[np.ix_([*S, j], [*S, j])].sum()),
        ),
    }[text]
    trained = fitted(parse(text).replace(f_max=6), form(X), y)
    assert get_fidx(trained).tolist() == greedy(first, criterion, 6)
    assert get_fidx(trained.replace(f_max=2)).tolist() == get_fidx(trained)[:2].tolist()
    assert not trained.replace(f_max=7).is_trained


def test_fcbf_and_cfs():
    X, y = redundant_levels()
    su = np.array([[normalized_mutual_info_score(a, b) for a in (*X.T, y)] for b in X.T])
    kept = []
    for j in np.argsort(-su[:, -1]):
        kept += [j] * all(su[j, s] < su[j, -1] for s in kept)
    assert get_fidx(fitted(fcbf, X, y)).tolist() == kept
    subsets = [list(s) for n in range(1, 10) for s in itertools.combinations(range(9), n)]
    assert sorted(get_fidx(fitted(cfs, X, y))) == max(
        subsets, key=lambda s: su[s, -1].sum() / np.sqrt(su[np.ix_(s, s)].sum())
    )


def test_gram_schmidt_stops_at_the_rank():
    X, y = regression(30, 4)
    assert len(get_fidx(fitted(gs, np.hstack([X, X @ np.ones((4, 3))]), y))) == 4
