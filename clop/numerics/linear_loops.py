"""Compiled loops of the linear learners and the trees."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.compiling import compiled, inlined

_LARGEST = 2**63 - 1


@compiled
def perceptron_pass(start: Array, column: Array, value: Array, y: Array, coef0: float, w: Array, alpha: Array) -> int:
    """One pass over the rows; w ends with the bias. An empty `column` means dense rows. Returns the mistakes."""
    mistakes = 0
    for i in range(len(y)):
        x, output = value[start[i] : start[i + 1]], w[-1]
        if len(column):
            own = column[start[i] : start[i + 1]]
            for p in range(len(x)):
                output += w[np.uintp(own[p])] * x[p]
        else:
            for p in range(len(x)):
                output += w[p] * x[p]
        if not y[i] * output > 0:  # so that a NaN is a mistake too
            for p in range(len(x)):
                w[column[start[i] + p] if len(column) else p] += y[i] * x[p]
            w[-1] += y[i] * coef0
            alpha[i] += y[i]
            mistakes += 1
    return mistakes


@compiled
def _least_well_classified(y: Array, outputs: Array) -> int:
    """argmin(y * outputs). Integer minima vectorise, so the floats are compared by their bits."""
    least, first = _LARGEST, len(y) - 1
    for k in range(len(y)):
        least = min(least, _ordinal(y[k] * outputs[k]))
    for k in range(len(y)):
        first = min(first, k if _ordinal(y[k] * outputs[k]) == least else len(y))
    return first


@inlined
def _ordinal(value: float) -> int:
    bits = int(np.float64(value).view(np.int64))
    return bits if bits >= 0 else -(bits & _LARGEST)


@compiled
def kernel_perceptron_pass(K: Array, y: Array, outputs: Array, alpha: Array, worst_first: bool) -> int:
    """As many turns as there are rows: at each row if it is misclassified, or always at the least well classified."""
    mistakes = 0
    for turn in range(len(y)):
        i = _least_well_classified(y, outputs) if worst_first else turn
        if worst_first or not y[i] * outputs[i] > 0:
            row, sign = K[i], y[i]
            for k in range(len(y)):
                outputs[k] += sign * row[k]
            alpha[i] += sign
            mistakes += 1
    return mistakes


@compiled
def add_leaves(X: Array, roots: Array, links: Array, threshold: Array, leaf: Array, allowed: Array, out: Array) -> None:
    """out += each allowed tree's leaf value for each row. A node's links are (feature, left, right); a leaf has -1."""
    for t in range(len(roots)):
        for i in range(len(X)):
            if allowed.size == 0 or allowed[t, i]:
                node = np.uintp(roots[t])
                while links[node, 1] >= 0:
                    node = np.uintp(links[node, 1 + (X[i, np.uintp(links[node, 0])] > threshold[node])])
                for k in range(out.shape[1]):
                    out[i, k] += leaf[node, k]


@compiled
def add_sparse_products(
    start: Array, column: Array, value: Array, other_start: Array, other_row: Array, other_value: Array, out: Array
) -> None:
    """out += A B' for A by rows and B by columns, straight into the dense result."""
    for i in range(len(out)):
        own = out[i]
        for p in range(start[i], start[i + 1]):
            j, a = np.uintp(column[p]), value[p]
            for q in range(np.uintp(other_start[j]), np.uintp(other_start[j + np.uintp(1)])):
                own[np.uintp(other_row[q])] += a * other_value[q]


@compiled
def dual_sweep(
    start: Array, column: Array, value: Array, rows: Array, state: Array, w: Array, shared: Array, stiffness: float
) -> int:
    """One pass of dual coordinate descent over `rows` (Hsieh et al. 2008), with a penalty on sum(beta).

    A row of `state` is (beta, target, low, high, ridge, |x|^2); `shared` is (bias, sum(beta), worst violation). Rows
    that sit firmly at a bound are moved off the front of `rows`; the number left there is returned.
    """
    bias, total, limit = shared
    kept, worst = 0, 0.0
    for i in rows:
        own = state[i]
        beta, low, high = own[0], own[2], own[3]
        first, last = np.uintp(start[i]), np.uintp(start[i + 1])
        gradient = own[1] - own[4] * beta - bias - stiffness * total
        for p in range(first, last):
            gradient -= w[np.uintp(column[p])] * value[p]
        if (beta == low and gradient <= 0) or (beta == high and gradient >= 0):
            if abs(gradient) > limit:
                continue
        else:
            worst = max(worst, abs(gradient))
            own[0] = min(max(beta + gradient / (own[5] + own[4] + stiffness), low), high)
            change = own[0] - beta
            total += change
            for p in range(first, last):
                w[np.uintp(column[p])] += change * value[p]
        rows[kept] = i
        kept += 1
    shared[0], shared[1], shared[2] = bias + stiffness * total, total, max(worst, abs(stiffness * total))
    return kept
