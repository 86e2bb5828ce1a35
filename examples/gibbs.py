"""A Gibbs sampler for Bayesian linear regression, compiled as a whole."""

import time

import numba
import numpy as np

from mvdist import jit

PRIOR_PRECISION = 0.01  # of each coefficient; the noise precision has a Gamma(1, 1) prior


@numba.njit
def gibbs(rng, x, y, steps):
    gram, moments, total = x.T @ x, x.T @ y, y @ y
    prior = PRIOR_PRECISION * np.eye(len(moments))
    chain, noise_precision = np.empty((steps, len(moments))), 1.0
    for step in range(steps):
        beta = jit.multivariate_normal_canonical(
            rng, noise_precision * moments, noise_precision * gram + prior
        )
        squares = total - 2 * beta @ moments + beta @ gram @ beta
        noise_precision = rng.gamma(1 + len(y) / 2, 1 / (1 + squares / 2))
        chain[step] = beta
    return chain


def main(steps=500_000):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((200, 10))
    y = x @ np.linspace(-1, 1, 10) + 0.5 * rng.standard_normal(200)
    gibbs(rng, x, y, 1)  # compile
    begin = time.perf_counter()
    posterior_mean = gibbs(rng, x, y, steps)[steps // 10 :].mean(axis=0)
    print(f"{steps:,} steps in {time.perf_counter() - begin:.2f} s")
    least_squares = np.linalg.lstsq(x, y)[0]
    print("posterior mean", posterior_mean.round(2), "\nleast squares ", least_squares.round(2))
    return posterior_mean, least_squares


if __name__ == "__main__":
    main()
