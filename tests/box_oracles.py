"""Log-probabilities of boxes in three families where they are low-dimensional integrals."""

import numpy as np
from scipy import special, stats

NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)


def rule(edges):
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (NODES + 1)).ravel(), (half * WEIGHTS).ravel()


def line(low, high, df=np.inf):
    low, high = np.where(low > -high, [-high, -low], [low, high])
    with np.errstate(all="ignore"):
        below, top = (
            special.log_ndtr(x) if df == np.inf else np.log(special.stdtr(df, x))
            for x in (low, high)
        )
        return np.where(top > below, top + np.log(-np.expm1(below - top)), -np.inf)


def pair(low, high, rho, df=np.inf):
    """Over the first component, on a mesh that is fine near every edge, of the second's chance."""
    marks = np.r_[
        0, low[0], high[0], np.r_[low[1], high[1]] / (rho or 1), np.r_[low[1], high[1]] * (rho or 1)
    ]
    steps = np.r_[2.0 ** np.arange(-30, 100 if df < np.inf else 0, 0.5), np.arange(1, 60, 0.5)]
    edges = np.add.outer(marks[np.isfinite(marks)], np.r_[0, steps, -steps])
    x, weights = rule(np.unique(edges.clip(low[0], high[0])))
    scale = np.sqrt((1 - rho) * (1 + rho) * ((df + x * x) / (df + 1) if df < np.inf else 1))
    logs = line((low[1] - rho * x) / scale, (high[1] - rho * x) / scale, df + 1)
    return special.logsumexp(logs + stats.t.logpdf(x, df), b=weights)


def over_the_radius(normal, low, high, df):
    if df == np.inf:
        return normal(low, high)
    logs, weights = rule(np.r_[-70, -35, -20, -12, -8, np.arange(-6, 3, min(1, 3 / df**0.5))])
    radii = np.exp(logs)
    densities = stats.chi.logpdf(radii, df, scale=df**-0.5) + logs
    return special.logsumexp(densities + [normal(r * low, r * high) for r in radii], b=weights)


def one_factor(loadings, low, high, df=np.inf):
    """For the correlations ``outer(loadings, loadings)``."""
    z, weights = rule(np.arange(-16, 16.1, 1.0) if df < np.inf else np.arange(-60, 60.1, 0.25))
    own, common = np.sqrt(1 - loadings**2), z[:, None] * loadings

    def normal(low, high):
        logs = line((low - common) / own, (high - common) / own).sum(axis=1)
        return special.logsumexp(logs + stats.norm.logpdf(z), b=weights)

    return over_the_radius(normal, low, high, df)


def markov(links, low, high):
    """For a normal chain whose neighbours have these correlations."""
    x, masses = np.zeros(1), np.ones(1)
    for rho, a, b in zip(np.r_[0, links], low, high, strict=True):
        y, weights = rule(np.linspace(max(a, min(b, 0) - 12), min(b, max(a, 0) + 12), 13))
        x, masses = y, weights * (masses @ stats.norm.pdf(y, rho * x[:, None], np.sqrt(1 - rho**2)))
    return np.log(masses.sum())


def factor_matrix(loadings):
    return np.where(np.eye(len(loadings)), 1, np.outer(loadings, loadings))


def chain_matrix(links):
    products = np.cumprod(np.r_[1, links])
    ratios = np.triu(products / products[:, None], 1)
    return ratios + ratios.T + np.eye(len(products))


def random_box(rng, dim, level):
    """Each side is an upper limit near `level`, a lower one near minus that, or both."""
    high, low = level + rng.normal(0, 0.5, dim), -level + rng.normal(0, 0.5, dim)
    kind = rng.choice(3, dim, p=rng.dirichlet([1, 0.5, 0.5]))
    low = np.where(kind == 2, np.minimum(low, high - rng.uniform(0.2, 2, dim)), low)
    return np.where(kind == 0, -np.inf, low), np.where(kind == 1, np.inf, high)


def polygon(loadings, low, high):
    """For the correlations ``loadings @ loadings.T`` of rank two: over one factor, between all corners."""
    slopes = np.tile(-loadings[:, 0] / loadings[:, 1], 2)
    heights = np.r_[low, high] / np.tile(loadings[:, 1], 2)
    with np.errstate(all="ignore"):
        corners = -np.subtract.outer(heights, heights) / np.subtract.outer(slopes, slopes)
        marks = (np.arange(-8, 9) - heights[:, None]) / slopes[:, None]
    edges = np.r_[corners.ravel(), marks.ravel(), np.arange(-12, 12.1, 0.5)]
    z, weights = rule(np.unique(edges[abs(edges) <= 12]))
    ends = np.sort((heights + z[:, None] * slopes).reshape(len(z), 2, -1), axis=1)
    logs = line(ends[:, 0].max(axis=1), ends[:, 1].min(axis=1))
    return special.logsumexp(logs + stats.norm.logpdf(z), b=weights)
