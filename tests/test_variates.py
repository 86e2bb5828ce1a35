"""The rejection samplers' bounds, checked without sampling, and their rare branches."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import mvdist as M
from mvdist.kernels.compiler.build import compiled
from mvdist.kernels.compiler.functions import inline, kernel
from mvdist.kernels.compiler.hints import OutVector
from mvdist.kernels.compiler.memory import load, store
from mvdist.kernels.compiler.types import LANES
from mvdist.kernels.compiler.vectors import as_words, lane_numbers, sqrt, where, words
from mvdist.kernels.maths.coefficients import ZIGGURAT
from mvdist.kernels.variates import binomial, gamma, hypergeometric, normal, poisson
from mvdist.kernels.variates.bits import Stream, uniform

import fit
from support import lanewise

mp.mp.dps = 60
BINOMIALS = [
    (40, 0.5),
    (41, 0.49),
    (100, 0.2),
    (10**4, 0.002),
    (10**4, 0.3),
    (10**9, 0.5),
    (2**53, 3e-15),
    (2**53, 0.41),
]
proposal = inline(lambda n, p, u, _: binomial.propose(n, p, u))
height = inline(lambda n, p, u, _: binomial.hat_height(n, p, u))
mode_of = inline(lambda n, p, _u, _v: binomial.hat(n, p)[3])
squeezed = inline(lambda n, p, u, v: where(binomial.surely_accepts(n, p, u, v), 1.0, 0.0))
estimate = inline(lambda n, p, mode, offset: binomial.log_ratio_bounds(n, p, mode, offset)[0])
allowance = inline(lambda n, p, mode, offset: binomial.log_ratio_bounds(n, p, mode, offset)[1])


def exact_log_ratios(n, p, mode, offsets):
    def log_mass(k):
        return k * mp.log(mp.mpf(p) / (1 - mp.mpf(p))) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)

    unique, inverse = np.unique(offsets, return_inverse=True)
    return np.array([float(log_mass(mode + int(j)) - log_mass(mode)) for j in unique])[inverse]


@pytest.mark.parametrize(("n", "p"), BINOMIALS)
def test_btrs_bounds_against_the_exact_pmf(n, p):
    u, mode = np.linspace(0.001, 0.999, 1500), int(lanewise(mode_of, n, p))
    offsets = lanewise(proposal, n, p, u)
    inside = (offsets >= -mode) & (offsets <= n - mode)
    assert not lanewise(squeezed, n, p, u, 0.0)[~inside].any()
    u, offsets = u[inside], offsets[inside]
    exact = exact_log_ratios(n, p, mode, offsets)
    rounding = 1e-13 + 1e-15 * abs(offsets) + 1e-14 * abs(exact)

    acceptance = np.exp(exact) / lanewise(height, n, p, u)
    assert acceptance.max() <= 1  # the hat covers the law
    assert not lanewise(squeezed, n, p, u, acceptance).any()  # the squeeze lies under it
    assert (abs(lanewise(binomial.log_ratio, n, p, mode, offsets) - exact) <= rounding).all()
    gap = abs(lanewise(estimate, n, p, mode, offsets) - exact)
    assert (gap <= lanewise(allowance, n, p, mode, offsets) + rounding).all()


def test_btrs_hat_is_the_density_of_its_proposals():
    n, p, step = 2.0**53, 0.3, 1e-4
    u = np.linspace(0.05, 0.95, 10)
    slope = (lanewise(proposal, n, p, u + step) - lanewise(proposal, n, p, u - step)) / (2 * step)
    assert np.ptp(slope * lanewise(height, n, p, u)) < 1e-3 * slope.min()


@pytest.mark.parametrize("d", [2 / 3, 1.0, 4.0, 1e4])
def test_gamma_tests_against_the_exact_acceptance_ratio(d):
    x = np.linspace(-8, 8, 400)
    root = [1 + mp.mpf(value) / mp.sqrt(9 * mp.mpf(d)) for value in x]
    exact = np.array(
        [
            float(mp.exp(a * a / 2 + d * (1 - r**3 + 3 * mp.log(r)))) if r > 0 else 0
            for a, r in zip(x, root, strict=True)
        ]
    )
    quick = inline(
        lambda d, x, u, _: where(gamma.surely_accepts(x, x / sqrt(9.0 * d), u), 1.0, 0.0)
    )
    full = inline(lambda d, x, u, _: where(gamma.accepts(d, x / sqrt(9.0 * d), u), 1.0, 0.0))
    above = exact * (1 + 1e-9) + 1e-300
    assert not lanewise(quick, d, x, above).any()
    assert not lanewise(full, d, x, above).any()
    assert lanewise(full, d, x, exact * (1 - 1e-9))[exact > 1e-300].all()


def test_uniforms_have_52_bits_and_avoid_both_ends():
    bits = np.array([0, 1 << 12, 2**64 - 1], np.uint64).view(float)
    found = lanewise(inline(lambda a, b, c, d: uniform(as_words(a))), bits)
    assert found.tolist() == [2.0**-53, 3 * 2.0**-53, 1 - 2.0**-53]


def test_ziggurat_layers_have_equal_areas():
    widths = [mp.mpf(width) for width in ZIGGURAT]
    heights = [mp.npdf(width) for width in widths]
    base = widths[1] * heights[1] + mp.ncdf(-widths[1])
    areas = [
        widths[0] * heights[1],
        *(widths[i] * (heights[i + 1] - heights[i]) for i in range(1, 1024)),
    ]
    assert max(abs(area / base - 1) for area in areas) < 1e-11


@kernel
def resolve_in_place(x: OutVector):
    for i in range(0, len(x), LANES):
        store(
            x, i, normal.resolve(Stream(1, 2, i, 1), lane_numbers(), words(0), as_words(load(x, i)))
        )


def resolved(bits):
    compiled(resolve_in_place)(bits.view(float))
    return bits.view(float)


def test_the_normal_tail_is_exact():
    x = resolved(np.full(1 << 20, 0xFFFFFFFFFFFFF000, np.uint64))  # the far end of the base layer
    assert fit.against(stats.truncnorm(ZIGGURAT[1], np.inf), x) > fit.PASS
    assert fit.against(stats.truncexpon(99, ZIGGURAT[1], 1 / ZIGGURAT[1]), x) < fit.REJECT
    assert (resolved(np.zeros(64, np.uint64)) < -ZIGGURAT[1]).all()


@pytest.mark.parametrize("layer", [1, 500, 1023])
def test_wedges_accept_the_share_under_the_density(layer):
    outer, inner = ZIGGURAT[layer : layer + 2]
    x = (outer + inner) / 2
    word = int((x / outer + 1) * 2**51) << 12 | layer
    kept = np.isclose(resolved(np.full(1 << 18, word, np.uint64)), x, rtol=1e-12, atol=0).sum()
    bottom, middle, top = stats.norm.pdf([outer, x, inner])
    assert stats.binomtest(int(kept), 1 << 18, (middle - bottom) / (top - bottom)).pvalue > fit.PASS


def test_normal_tail_counts():
    x = M.MultivariateNormal(np.zeros(10), np.eye(10)).sample(2_000_000, rng=1).ravel()
    assert fit.against(stats.norm(), x) > fit.PASS
    assert fit.against(stats.norm(), x[abs(x) < 4.4]) < fit.REJECT


poisson_proposal = inline(lambda mean, u, _a, _b: poisson.propose(mean, u))
poisson_height = inline(lambda mean, u, _a, _b: poisson.hat_height(mean, u))
poisson_mass = inline(lambda mean, k, _a, _b: poisson.scaled_log_mass(mean, k))
poisson_squeezed = inline(lambda mean, u, v, _: where(poisson.surely_accepts(mean, u, v), 1.0, 0.0))


def test_ptrs_bounds_at_every_modest_mean():
    mean, u = (
        a.ravel() for a in np.meshgrid(np.geomspace(20, 3000, 700), np.linspace(0.001, 0.999, 3000))
    )
    k = lanewise(poisson_proposal, mean, u)
    acceptance = stats.poisson.pmf(k, mean) / lanewise(poisson_height, mean, u)
    assert acceptance.max() <= 1
    assert not lanewise(poisson_squeezed, mean, u, acceptance).any()


@pytest.mark.parametrize("p", [0.5, 0.37, 0.1, 1e-4])
def test_btrs_bounds_at_every_modest_mean(p):
    trials = np.unique(np.ceil(np.geomspace(20, 3000, 300) / p))
    n, u = (a.ravel() for a in np.meshgrid(trials, np.linspace(0.001, 0.999, 2000)))
    mode = lanewise(mode_of, n, p)
    ratios = stats.binom.pmf(mode + lanewise(proposal, n, p, u), n, p) / stats.binom.pmf(mode, n, p)
    acceptance = ratios / lanewise(height, n, p, u)
    assert acceptance.max() <= 1
    assert not lanewise(squeezed, n, p, u, acceptance).any()


@pytest.mark.parametrize("mean", [20.0, 1e4 + 0.3, 1e10, 2.0**52])
def test_ptrs_against_the_exact_pmf(mean):
    u = np.linspace(0.01, 0.99, 500)
    k = lanewise(poisson_proposal, mean, u).clip(0)
    exact = np.array([float(int(j) * mp.log(mean) - mean - mp.loggamma(int(j) + 1)) for j in k])
    np.testing.assert_allclose(
        lanewise(poisson_mass, mean, k) - np.log(k.clip(1)) / 2, exact, 1e-13
    )
    acceptance = np.exp(exact) / lanewise(poisson_height, mean, u)
    assert acceptance.max() <= 1
    assert not lanewise(poisson_squeezed, mean, u, acceptance).any()


def log_hypergeometric(k, n, good, total):
    return mp.log(mp.binomial(good, k) * mp.binomial(total - good, n - k) / mp.binomial(total, n))


@pytest.mark.parametrize(
    ("n", "good", "total"),
    [
        (0, 1, 2),
        (3, 9, 18),
        (16, 10**15, 2**53),
        (17, 17, 34),
        (10**8, 10**9, 2**53),
        (39, 500, 1000),
    ],
)
def test_the_hypergeometric_chance_of_none(n, good, total):
    found = lanewise(inline(lambda a, b, c, _: hypergeometric.first_mass(a, b, c)), n, good, total)
    assert found == pytest.approx(float(mp.exp(log_hypergeometric(0, n, good, total))), 1e-13, 0)


@pytest.mark.parametrize(
    ("n", "good", "total"),
    [(40, 40, 80), (45, 900, 2001), (10**5, 10**6, 10**9), (2**52 - 1, 3**32, 2**53)],
)
def test_the_ratio_of_uniforms_against_the_exact_pmf(n, good, total):
    hat = [inline(lambda a, b, c, _: hypergeometric.hat(a, b, c)[0]),
           inline(lambda a, b, c, _: hypergeometric.hat(a, b, c)[1]),
           inline(lambda a, b, c, _: hypergeometric.hat(a, b, c)[2])]  # fmt: skip
    mode, centre, width = (float(lanewise(part, n, good, total)) for part in hat)
    offsets = np.unique(np.rint(np.linspace(-2, 2, 200) * width))
    ratios = [log_hypergeometric(int(mode + j), n, good, total) for j in (0, *offsets)]
    u = np.array([float(mp.exp((ratio - ratios[0]) / 2)) for ratio in ratios[1:]])
    assert u.max() <= 1 + 1e-14
    assert (u * np.maximum(offsets + 1 - centre, centre - offsets) <= width / 2).all()
