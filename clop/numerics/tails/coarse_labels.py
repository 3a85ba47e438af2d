"""A real target has a label for every example. The beam's cost grows with their number, so close ones are merged."""

import heapq

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.tails.problem import Problems, labels_of
from clop.numerics.thresholds import MOST_LABELS

_LEAST_LABELS = 4  # in each of many strata, for each column of the labels
_NARROW = 0.2  # of the labels' deviation; a cluster this wide has a third of a percent of their variance


def with_few_labels(problems: Problems) -> Problems:
    labels = problems.labels
    least = _LEAST_LABELS * labels.score.shape[-1]
    most = min(max(2 * MOST_LABELS // (len(labels.first) - 1), least), MOST_LABELS)
    if labels.cell.any() or labels.first[-1] <= MOST_LABELS or np.diff(labels.first).max() <= most:
        return problems
    size, score, strata = labels.size[0], labels.score[0], range(len(labels.first) - 1)
    clusters = [(k, own) for k in strata for own in _clusters(np.arange(*labels.first[k : k + 2]), size, score, most)]
    sizes = np.array([size[own].sum() for _, own in clusters])
    means = np.array([size[own] @ score[own] for _, own in clusters]) / sizes[:, None]
    # The merged labels are stretched to make up the variance that they lost; outliers stay exactly where they are.
    is_merged = np.array([len(own) > 1 for _, own in clusters])
    centred = means[is_merged] - np.average(means[is_merged], axis=0, weights=sizes[is_merged])
    lost, held = np.maximum(size @ score**2 - sizes @ means**2, 0), np.maximum(sizes[is_merged] @ centred**2, 1e-300)
    means[is_merged] += centred * (np.sqrt(1 + np.minimum(lost / held, 3)) - 1)
    return problems._replace(labels=labels_of(sizes[None], means[None], np.array([k for k, _ in clusters])))


def _clusters(labels: Array, size: Array, score: Array, most: int) -> list[Array]:
    """The widest cluster is halved, again and again. Going by width, not by squares, leaves outliers on their own."""

    def entry(own: Array) -> tuple[float, int, Array]:
        return -round(np.ptp(score[own], axis=0).max() * size[own].sum() ** 0.25, 11), own[0], own

    waiting = [entry(labels)]
    negligible = _NARROW * score.std(axis=0).max() * size[labels].sum() ** 0.25
    while len(waiting) < min(most, len(labels)) and waiting[0][0] < -negligible:
        own = heapq.heappop(waiting)[2]
        widest = score[own, np.ptp(score[own], axis=0).argmax()]
        is_low = widest < widest.min() + 0.501 * np.ptp(widest)  # not 1/2, where a value of a lattice may lie
        heapq.heappush(waiting, entry(own[is_low]))
        heapq.heappush(waiting, entry(own[~is_low]))
    return [own for _, _, own in sorted(waiting, key=lambda item: item[1])]
