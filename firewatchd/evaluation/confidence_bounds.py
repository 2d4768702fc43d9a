"""Exact one-sided 95% bounds for the two rates that an evaluation measures."""

from scipy.special import betaincinv, gammaincinv

CONFIDENCE_LEVEL = 0.95


def compute_rate_bounds(event_count: int, hours: float) -> tuple[float, float]:
    """Returns the (lower, upper) bounds, per hour, on the rate of a Poisson process."""
    lower = gammaincinv(event_count, 1 - CONFIDENCE_LEVEL) if event_count else 0
    return float(lower / hours), float(gammaincinv(event_count + 1, CONFIDENCE_LEVEL) / hours)


def compute_proportion_bounds(success_count: int, trial_count: int) -> tuple[float, float]:
    """Returns the (lower, upper) Clopper-Pearson bounds on a probability of success."""
    failure_count = trial_count - success_count
    lower = betaincinv(success_count, failure_count + 1, 1 - CONFIDENCE_LEVEL)
    upper = betaincinv(success_count + 1, failure_count, CONFIDENCE_LEVEL)
    return float(lower) if success_count else 0.0, float(upper) if failure_count else 1.0
