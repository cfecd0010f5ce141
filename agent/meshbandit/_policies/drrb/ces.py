"""CES, the paper's consensus estimator (Algorithm 2)."""

from math import sqrt

from meshbandit._stats import Floats


def update(mixed: Floats, rewards: Floats, samples: int) -> Floats:
    """Equation (8), for the agent's sample number ``samples``.

    σ is 1/n, not the paper's 1/(τ + 1), so that all samples weigh alike, as its proof needs.
    """
    updated = mixed * (1 - 1 / samples)
    updated += rewards / float(samples)
    return updated


def radius(samples: int, agents: int, lambda2: float, q: float, log_confidence: float) -> float:
    """U of equation (4). ``log_confidence`` is ln(1/δ)."""
    return sqrt(log_confidence / (2 * agents * samples)) + q / ((1 - lambda2) * (samples + 1))


def gaussian_radius(
    samples: int, agents: int, lambda2: float, q: float, log_confidence: float, sigma: float
) -> float:
    """U for Gaussian rewards. docs/guarantees.md has the proof.

    The second term of (4) bounds how far a site's estimate is from the average of all samples only
    if rewards are bounded. Here it covers the means, and the noise that has not mixed yet is added
    to the variance.
    """
    variance = sigma**2 * (1 / (agents * samples) + 1 / ((1 - lambda2**2) * samples**2))
    return sqrt(2 * variance * log_confidence) + q / ((1 - lambda2) * (samples + 1))
