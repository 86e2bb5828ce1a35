"""The power of Hotelling's test, timed before and after switching one line to mvdist."""

import time

import numpy as np
from scipy import stats

import mvdist

DIM, SUBJECTS = 6, 40
COV = 0.5 + 0.5 * np.eye(DIM)


def power(rng, shift, studies):
    """The share of simulated studies in which the test at 5% detects a shift in every outcome."""
    x = rng.multivariate_normal(np.full(DIM, shift), COV, (studies, SUBJECTS))
    means = np.ones(SUBJECTS) @ x / SUBJECTS
    scatter = x.mT @ x - SUBJECTS * means[:, :, None] * means[:, None, :]
    distances = np.vecdot(means, np.linalg.solve(scatter, means[..., None])[..., 0])
    f = distances * SUBJECTS * (SUBJECTS - DIM) / DIM
    return np.mean(f > stats.f.isf(0.05, DIM, SUBJECTS - DIM))


def main(studies=50_000):
    shifts = np.array([0, 0.2, 0.4, 0.6])
    centrality = SUBJECTS * shifts**2 * np.linalg.inv(COV).sum()
    exact = 1 - stats.ncf.cdf(
        stats.f.isf(0.05, DIM, SUBJECTS - DIM), DIM, SUBJECTS - DIM, centrality
    )
    print(f"{'shift':8}{shifts}\n{'exact':8}{exact.round(3)}")
    results = [exact]
    for name, rng in (("NumPy", np.random.default_rng(1)), ("mvdist", mvdist.default_rng(1))):
        power(rng, 0, 100)  # the first call loads or compiles the kernels
        begin = time.perf_counter()
        results.append(np.array([power(rng, shift, studies) for shift in shifts]))
        print(f"{name:8}{results[-1].round(3)} in {time.perf_counter() - begin:.2f} s")
    return results


if __name__ == "__main__":
    main()
