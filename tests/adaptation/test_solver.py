import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from firewatchd.adaptation.solver import solve_dual
from firewatchd.vision.rbf import compute_rbf_kernel


def create_problem(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 16))
    points = rng.normal(size=(count, 3))
    labels, source = rng.choice([-1.0, 1.0], count), rng.normal(0, 1.5, count)
    return (
        compute_rbf_kernel(points, points, rng.uniform(0.3, 2)),
        labels,
        source,
        rng.choice([0.3, 2, 10]),
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_dual_solver_agrees_with_a_general_solver_of_the_primal(seed):
    kernel, labels, source, cost = create_problem(seed)
    count, features = len(labels), np.linalg.cholesky(kernel)
    # The paper's equation 4, over the change of weights and the slacks.
    primal = minimize(
        lambda x: x[:count] @ x[:count] / 2 + cost * x[count:].sum(),
        np.zeros(2 * count),
        jac=lambda x: np.r_[x[:count], np.full(count, cost)],
        bounds=[(None, None)] * count + [(0, None)] * count,
        constraints=LinearConstraint(
            np.hstack([labels[:, None] * features, np.eye(count)]), 1 - labels * source
        ),
        method="SLSQP",
        options={"ftol": 1e-10, "maxiter": 500},
    )
    alpha = solve_dual(kernel, labels, 1 - labels * source, cost, tolerance=1e-7)
    assert kernel @ (alpha * labels) == pytest.approx(features @ primal.x[:count], abs=1e-3)
    assert alpha.min() >= 0 and alpha.max() <= cost


def test_samples_without_a_violation_get_no_weight():
    kernel, labels, _, cost = create_problem(0)
    assert not solve_dual(kernel, labels, np.full(len(labels), -0.1), cost).any()


def test_support_limit_keeps_the_largest_violations():
    alpha = solve_dual(
        np.eye(5), np.ones(5), np.array([1.0, 5, 2, 4, 3]), cost=10, max_support_count=2
    )
    assert alpha.tolist() == [0, 5, 0, 4, 0]
