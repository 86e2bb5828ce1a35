"""Every law in pictures, with its checks against SciPy: python examples/tour.py [folder]."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from scipy import stats

import mvdist as M
from mvdist import plot

MEAN, COV = np.array([0.5, -0.3]), np.array([[1.5, 0.8], [0.8, 1.0]])
SHAPE, ALPHA = np.array([[1.0, 0.6], [0.6, 1.0]]), np.array([2.0, 5.0, 3.0])


def panels(count, title):
    figure, axes = plt.subplots(1, count, figsize=(4.6 * count, 4), layout="constrained")
    figure.suptitle(title)
    return figure, axes


def two_views(law, title, draws=2000):
    figure = plt.figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle(title)
    plot.surface(law, figure.add_subplot(1, 2, 1, projection="3d"))
    plot.contour(law, draws, ax=figure.add_subplot(1, 2, 2))
    return figure


def compare(what, ours, expected):
    print(f"{what}: largest difference {np.abs(ours - expected).max():.1e}")


def normal(size):
    law = M.MultivariateNormal(MEAN, COV)
    x = law.sample(size, rng=0)
    compare("normal density and SciPy's", law.pdf(x), stats.multivariate_normal(MEAN, COV).pdf(x))
    compare("sample mean and the law's", x.mean(axis=0), law.mean)
    compare("sample covariance and the law's", np.cov(x.T), law.cov)
    yield "normal", two_views(law, "Normal")

    figure, axes = panels(3, "Correlation turns and stretches the ellipse")
    for ax, rho in zip(axes, (-0.7, 0, 0.7), strict=True):
        turned = M.MultivariateNormal([0, 0], [[1, rho], [rho, 1]])
        ax.scatter(*turned.sample(2000, rng=1).T, s=2, color="0.6")
        plot.ellipse(turned, ax=ax).set(title=f"correlation {rho}", xlim=(-4, 4), ylim=(-4, 4))
    yield "ellipses", figure

    given = law.conditional([1], [1.5])
    print(f"given x1 = 1.5, x0 has mean {given.mean[0]:.3f} and variance {given.var[0]:.3f}")
    figure, (left, right) = panels(2, "Marginals and conditionals are normal too")
    plot.marginal(law, 0, ax=left).set_title("marginal")
    plot.marginal(given, ax=right).set_title("given $x_1$ = 1.5")
    right.hist(
        x[abs(x[:, 1] - 1.5) < 0.05, 0],
        20,
        density=True,
        histtype="step",
        label="joint draws nearby",
    )
    right.legend(loc="upper right", ncols=3, fontsize="small")
    yield "conditional", figure


def student(size):
    law = M.MultivariateT([0, 0], SHAPE, df=4)
    x = law.sample(size, rng=0)
    compare("t density and SciPy's", law.pdf(x), stats.multivariate_t([0, 0], SHAPE, 4).pdf(x))
    compare("sample covariance and df / (df - 2) times the shape", np.cov(x.T), law.cov)
    yield "t", two_views(law, "Student's t, 4 degrees of freedom")

    dfs, line = [2, 6, 30, np.inf], np.linspace([-7, 0], [7, 0], 300)
    figure, ax = panels(1, "The t's tails, along $x_1$ = 0")
    ax.semilogy(line[:, 0], M.MultivariateT([0, 0], SHAPE, dfs).pdf(line[:, None]))
    ax.set(xlabel="$x_0$", ylabel="density", ylim=(1e-6, 3))
    ax.legend(
        [f"df {df}" for df in dfs], ncols=4, fontsize="small", columnspacing=0.8, loc="upper center"
    )
    yield "tails", figure


def skew_normal(size):
    law = M.MultivariateSkewNormal([0, 0], [[1, 0.5], [0.5, 1]], [5, -2])
    compare("sample skewness and the law's", stats.skew(law.sample(size, rng=0)), law.skewness)
    yield "skew-normal", two_views(law, "Skew-normal, alpha (5, -2)")


def counts(size):
    p = ALPHA / ALPHA.sum()
    law = M.Multinomial(12, p)
    x = law.sample(1000, rng=0)
    compare("multinomial pmf and SciPy's", law.pmf(x), stats.multinomial.pmf(x, 12, p))
    figure, (left, right) = panels(2, "Multinomial, 12 trials")
    plot.simplex(law, left)
    plot.marginal(law, 1, ax=right, size=size).set_title("each count is binomial")
    yield "multinomial", figure

    compound = M.DirichletMultinomial(20, ALPHA)
    x = compound.sample(1000, rng=0)
    compare(
        "Dirichlet-multinomial pmf and SciPy's",
        compound.pmf(x),
        stats.dirichlet_multinomial.pmf(x, ALPHA, 20),
    )
    figure, axes = panels(3, "A random p keeps the mean and adds spread")
    plot.simplex(M.Dirichlet(ALPHA), axes[0]).set_title("the law of p")
    for ax, each in zip(axes[1:], (M.Multinomial(20, p), compound), strict=True):
        title = f"{type(each).__name__}, variance {each.var[1]:.1f}"
        plot.marginal(each, 1, ax=ax, size=size).set(title=title, xlim=(-1, 21), ylim=(0, 0.22))
    yield "overdispersion", figure


def fields(size):
    figure, axes = panels(3, "CAR fields grow smoother as rho nears 1")
    for ax, rho in zip(axes, (0.3, 0.9, 0.99), strict=True):
        plot.field(M.CAR(M.grid_adjacency(25, 25), 1, rho), ax=ax).set_title(f"rho {rho}")
    yield "fields", figure

    law = M.CAR(M.grid_adjacency(6, 6), 1, 0.9)
    inverse, sampled = np.linalg.inv(law.precision.toarray()), np.cov(law.sample(size, rng=0).T)
    compare("sample covariance and the inverse precision", sampled, inverse)
    figure, (left, right) = panels(2, "A sparse precision has a dense inverse")
    plot.sparsity(law, left)
    right.axline((0, 0), slope=1, color="0.7", zorder=0)
    right.scatter(inverse, sampled, s=6)
    right.set(xlabel="entry of the inverse precision", ylabel="sample covariance")
    yield "precision", figure


def copulas(size):
    law, u = M.GaussianCopula([[1, 0.7], [0.7, 1]]), np.random.default_rng(0).random((1000, 2))
    z = stats.norm.ppf(u)
    compare(
        "copula density and a ratio of normals",
        law.pdf(u),
        M.mvn_pdf(z, [0, 0], law.corr) / stats.norm.pdf(z).prod(axis=1),
    )
    yield "gaussian-copula", two_views(law, "Gaussian copula, correlation 0.7", draws=0)

    figure, axes = panels(3, "The same Kendall's tau, with other tails")
    for ax, family in zip(axes, (M.ClaytonCopula, M.GumbelCopula, M.FrankCopula), strict=True):
        plot.contour(family.from_tau(0.5), 1000, ax=ax).set_title(family.__name__)
    yield "archimedean", figure


def main(folder="build/tour", size=200_000):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for chapter in (normal, student, skew_normal, counts, fields, copulas):
        for name, figure in chapter(size):
            figure.savefig(Path(folder) / f"{name}.png", dpi=90)
            plt.close(figure)
    print(f"The pictures are in {folder}. For the timings, run: make bench")


if __name__ == "__main__":
    main(*sys.argv[1:])
