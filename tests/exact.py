"""Log-densities in mpmath, from the plain formulas at a precision that makes them safe."""

import mpmath as mp

precise = mp.workdps(700)


def _floats(values):
    return [mp.mpf(float(value)) for value in values]


def _quadratic(x, loc, matrix):
    """The squared distance and the normal's log-density at its centre. Scaled, for mpmath's pivots."""
    scales = [mp.sqrt(float(row[i])) for i, row in enumerate(matrix)]
    unit = mp.matrix(
        [
            [float(v) / a / b for v, b in zip(row, scales, strict=True)]
            for row, a in zip(matrix, scales, strict=True)
        ]
    )
    gap = mp.matrix([(a - b) / s for a, b, s in zip(_floats(x), _floats(loc), scales, strict=True)])
    peak = -mp.log(mp.det(2 * mp.pi * unit)) / 2 - mp.log(mp.fprod(scales))
    return (gap.T * mp.lu_solve(unit, gap))[0], peak


@precise
def student(x, loc, shape, df):
    (q, peak), a, h = _quadratic(x, loc, shape), mp.mpf(df) / 2, mp.mpf(len(x)) / 2
    return float(
        peak + mp.loggamma(a + h) - mp.loggamma(a) - h * mp.log(a) - (a + h) * mp.log1p(q / df)
    )


@precise
def multinomial(x, n, p):
    total = mp.fsum(_floats(p))
    terms = (
        k * mp.log(w / total) - mp.loggamma(k + 1)
        for k, w in zip(_floats(x), _floats(p), strict=True)
        if k
    )
    return float(mp.loggamma(n + 1) + mp.fsum(terms))


@precise
def dirichlet_multinomial(x, n, alpha):
    def term(k, a):
        return mp.loggamma(k + a) - mp.loggamma(a) - mp.loggamma(k + 1)

    each = (term(k, a) for k, a in zip(_floats(x), _floats(alpha), strict=True) if k)
    return float(mp.fsum(each) - term(mp.mpf(n), mp.fsum(_floats(alpha))))


@precise
def dirichlet(x, alpha):
    total = mp.fsum(_floats(x))
    terms = (
        (a - 1) * mp.log(v / total) - mp.loggamma(a)
        for v, a in zip(_floats(x), _floats(alpha), strict=True)
    )
    return float(mp.loggamma(mp.fsum(_floats(alpha))) + mp.fsum(terms))


def archimedean(family, theta, u):
    """The cdf and the log-density, by differentiating the generator and its inverse numerically."""
    with mp.workdps(int(120 + 3 * abs(theta))):
        theta = mp.mpf(theta)
        generator, inverse = {
            "ClaytonCopula": (
                lambda t: (1 + theta * t) ** (-1 / theta),
                lambda u: (u**-theta - 1) / theta,
            ),
            "GumbelCopula": (
                lambda t: mp.exp(-(t ** (1 / theta))),
                lambda u: (-mp.log(u)) ** theta,
            ),
            "FrankCopula": (
                lambda t: -mp.log1p(mp.expm1(-theta) * mp.exp(-t)) / theta,
                lambda u: -mp.log(mp.expm1(-theta * u) / mp.expm1(-theta)),
            ),
        }[family]
        t = mp.fsum(map(inverse, _floats(u)))
        slopes = (mp.diff(inverse, v, h=v * mp.mpf(10) ** -50) for v in _floats(u))
        density = mp.diff(generator, t, len(u), h=t * mp.mpf(10) ** -30) * mp.fprod(slopes)
        return float(generator(t)), float(mp.log(density))


@mp.workdps(80)
def student_tail(log1p_q, df):
    """P(T > t), for log1p_q = log(1 + t^2 / df), as an integral that is safe at every df."""
    a, start = mp.mpf(df) / 2, mp.mpf(log1p_q)
    integral = mp.quad(
        lambda s: mp.exp(-s) / mp.sqrt(-mp.expm1(-start - s / a)),
        sorted([0, min(a, 1), 2, 50, mp.inf]),
    )
    return mp.exp(-a * start) * integral / (2 * a * mp.beta(a, 0.5))


def log_pair_density(name, theta, u, v):
    """An Archimedean copula's, in two dimensions, at the caller's precision."""
    if name == "ClaytonCopula":
        return mp.log(
            (1 + theta) * (u * v) ** (-1 - theta) * (u**-theta + v**-theta - 1) ** (-2 - 1 / theta)
        )
    if name == "FrankCopula":
        below = mp.expm1(-theta) + mp.expm1(-theta * u) * mp.expm1(-theta * v)
        return mp.log(-theta * mp.expm1(-theta) / below**2) - theta * (u + v)
    x, y = -mp.log(u), -mp.log(v)
    norm = (x**theta + y**theta) ** (1 / theta)
    return (
        x + y - norm + mp.log((x * y) ** (theta - 1) * norm ** (1 - 2 * theta) * (norm + theta - 1))
    )
