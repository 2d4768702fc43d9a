"""The dual problem of the adaptive SVM.

The adapted model is f(x) = source(x) + sum(alpha * y * K(x_i, x)). With no new bias there is no
equality constraint, only 0 <= alpha <= cost, so coordinate descent solves it.
"""

import numpy as np
from numpy.typing import NDArray

MAX_ITERATIONS = 40_000


def solve_dual(
    kernel: NDArray[np.floating],
    labels: NDArray[np.floating],
    margin_violations: NDArray[np.floating],
    cost: float,
    max_support_count: int | None = None,
    tolerance: float = 1e-3,
) -> NDArray[np.float64]:
    """Returns the alpha that minimizes alpha' Q alpha / 2 - margin_violations' alpha; Q = y K y.

    `kernel` is (n, n) with a unit diagonal, `labels` are +1 or -1, and `margin_violations` is the
    desired margin minus y * source(x). At most `max_support_count` samples get a weight, the
    largest violations first.
    """
    alpha, residuals = np.zeros(len(labels)), np.array(margin_violations, np.float64)
    support_limit = len(labels) if max_support_count is None else max_support_count
    for _ in range(MAX_ITERATIONS if len(labels) else 0):
        steps = np.minimum(np.maximum(residuals, -alpha), cost - alpha)
        if np.count_nonzero(alpha) >= support_limit:
            steps[alpha == 0] = 0
        index = np.abs(steps).argmax()
        if abs(steps[index]) < tolerance:
            break
        alpha[index] += steps[index]
        residuals -= steps[index] * labels[index] * labels * kernel[index]
    return alpha
