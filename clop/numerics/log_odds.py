"""From votes, on which +1 and -1 are sure, to calibrated log odds."""

from typing import NamedTuple

import numpy as np

from clop.numerics.arrays import Array

# Chances below which a vote's logarithm gives way to a straight line; the last leaves it straight throughout.
_SOFTENINGS = (10, 0.2, 0.05, 0.01)
_WORTH_BENDING = 1  # in log likelihood, as by Akaike's criterion
_LEAST_SLOPE = 1e-3  # so that votes that carry no weight still have an order
_INTERCEPT_PRECISION = 1  # of their prior, which holds those of tiny classes near 0
_NEWTON_STEPS = 50


class Link(NamedTuple):
    softening: float
    slope: float
    intercepts: Array  # per class

    def log_odds(self, votes: Array) -> Array:
        logs = self.slope * _bent(votes, self.softening) + self.intercepts
        return np.diff(logs) if votes.shape[1] == 1 else logs


def _bent(votes: Array, softening: float) -> Array:
    """[example, class]. Least squares gives chances, whose logarithms are wanted, but it may give some below 0."""
    chances = (1 + (np.hstack([-votes, votes]) if votes.shape[1] == 1 else votes)) / 2
    return np.arcsinh(chances / softening) / np.arcsinh(1 / softening)


def fit_link(votes: Array, codes: Array, weights: Array, log_priors: Array) -> Link:
    """The log odds are those of equally common classes. The weights add up to the number of independent examples."""
    lines = [softmax_line(_bent(votes, softening), codes, weights, log_priors) for softening in _SOFTENINGS]
    best = int(np.argmin([loss + _WORTH_BENDING * (place > 0) for place, (loss, _, _) in enumerate(lines)]))
    _, slope, intercepts = lines[best]
    if slope < _LEAST_SLOPE:
        return Link(_SOFTENINGS[0], _LEAST_SLOPE, 0 * intercepts)
    return Link(_SOFTENINGS[best], slope, intercepts)


def softmax_line(scores: Array, codes: Array, weights: Array, offsets: Array) -> tuple[float, float, Array]:
    """The loss, slope and intercepts with which softmax(offsets + line(scores [example, class])) fits best.

    As in Platt (1999), about one example of each class is moved to the others, which keeps the slope finite.
    """
    classes, count = scores.shape[1], weights.sum()
    is_own, doubt = np.eye(classes)[codes], 1 / (np.bincount(codes, weights)[codes, None] + 2) / (classes - 1)
    wanted = is_own * (1 - doubt * classes) + doubt
    prior, line = np.append(1e-6, np.full(classes, _INTERCEPT_PRECISION)), np.zeros(classes + 1)

    def log_chances(line: Array) -> Array:
        logs = line[0] * scores + (line[1:] + offsets)
        return logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)

    def cost(line: Array) -> float:
        return prior @ line**2 / 2 - weights @ (wanted * log_chances(line)).sum(axis=1)

    for _ in range(_NEWTON_STEPS):
        chances = np.exp(log_chances(line))
        mass, gaps = weights[:, None] * chances, scores - (chances * scores).sum(axis=1, keepdims=True)
        excess = mass - weights[:, None] * wanted
        gradient = np.append((excess * scores).sum(), excess.sum(axis=0)) + prior * line
        curvature = np.diag(prior + np.append((mass * gaps**2).sum(), mass.sum(axis=0)))
        curvature[1:, 1:] -= mass.T @ chances
        curvature[0, 1:] = curvature[1:, 0] = (mass * gaps).sum(axis=0)
        step, before = np.linalg.solve(curvature, gradient), cost(line)
        if step @ gradient < 1e-12 * count:
            break
        while cost(line - step) > before:
            step /= 2
        line -= step
    return cost(line), float(line[0]), line[1:]
