"""Compiled loops of the linear learners and the trees."""

import numpy as np

from clop.numerics.arrays import Array
from clop.numerics.threads import compiled


@compiled
def lasso_sweeps(G: Array, gradient: Array, w: Array, penalty: float, tol: float, most_sweeps: int) -> bool:
    """Coordinate descent on w'Gw / 2 - c'w + penalty |w|, given gradient = c - Gw. Returns whether it reached tol."""
    for _ in range(most_sweeps):
        worst = 0.0
        for j in range(len(w)):
            if G[j, j] > 0:
                pull = gradient[j] + G[j, j] * w[j]
                change = np.sign(pull) * max(abs(pull) - penalty, 0.0) / G[j, j] - w[j]
                if change != 0:
                    w[j] += change
                    row = G[j]
                    for k in range(len(w)):
                        gradient[k] -= change * row[k]
                    worst = max(worst, abs(change) * G[j, j])
        if worst <= tol:
            return True
    return False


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
        if y[i] * output <= 0:
            for p in range(len(x)):
                w[column[start[i] + p] if len(column) else p] += y[i] * x[p]
            w[-1] += y[i] * coef0
            alpha[i] += y[i]
            mistakes += 1
    return mistakes


@compiled
def kernel_perceptron_pass(K: Array, y: Array, outputs: Array, alpha: Array, worst_first: bool) -> int:
    """As many turns as there are rows: at each row if it is misclassified, or always at the least well classified."""
    mistakes = 0
    for turn in range(len(y)):
        i = np.argmin(y * outputs) if worst_first else turn
        if worst_first or y[i] * outputs[i] <= 0:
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
