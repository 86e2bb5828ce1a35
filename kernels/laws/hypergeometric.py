"""The multivariate hypergeometric law: draws by conditional variates, and log-probabilities."""

import math
from typing import NamedTuple

from ..blocks import Block, Points, pick, pick_row
from ..compiler.arena import Arena, new_integers
from ..compiler.functions import implements, kernel, subroutine
from ..compiler.hints import Floats, Indices, OutRows, Table, Tile
from ..compiler.python import require
from ..compiler.vectors import as_words, floats, fma, maximum, minimum, to_floats, where
from ..maths.elementary import log_any
from ..maths.special import deviance, factorial_remainder
from ..run import Plan, fill, log_density, plan
from ..variates.bits import Stream
from ..variates.halving import take_padded, to_pair_sums
from ..variates.hypergeometric import Hypergeometric
from .count_density import take_counts
from .simplex import MAX_TRIALS, pick_trials
from .splitting import split_trials, splitting_plan


class Colours(NamedTuple):
    n: Indices
    method: Hypergeometric
    colors: Table
    totals: Indices


@kernel
def prepare_hypergeometric(arena: Arena, n: Indices, colors: Table) -> Colours:
    totals = new_integers(arena, (len(colors),))
    for row in range(len(colors)):
        total = 0
        for k in range(colors.shape[1]):
            require(0 <= colors[row, k] <= MAX_TRIALS - total)
            total += colors[row, k]
        totals[row] = total
    for row in range(max(len(n), len(colors)) if len(n) and len(colors) else 0):
        require(0 <= n[min(row, len(n) - 1)] <= totals[min(row, len(colors) - 1)])
    return Colours(n, Hypergeometric(False), colors, totals)


@implements(plan)
def _plan(law: Colours, dim: int) -> Plan:
    return splitting_plan(20.0, dim)


@implements(fill)
def _fill(law: Colours, stream: Stream, block: Block, out: OutRows) -> None:
    good, totals = take_padded(block, out.shape[1]), take_padded(block, out.shape[1])
    for k in range(good.rows - 1):
        for s in range(good.strips):
            good[k, s] = to_floats(as_words(pick_row(law.colors, block, k, s)))
    to_pair_sums(good, totals, out.shape[1], block.width)
    split_trials(law, stream, block, good, totals, out)


@subroutine
def _log_binomial_mass(x: Floats, n: Floats, p: Floats) -> Floats:
    """In the form of Loader (2000)."""
    total, excess, mean = factorial_remainder(n)[0], fma(-n, p, x), n * p
    for _ in range(2):  # the successes, then the failures
        total -= factorial_remainder(x)[0] + deviance(x, mean, excess, log_any(x / mean))
        x, excess, mean = n - x, -excess, n * (1.0 - p)
    return total


@implements(log_density)
def _log_density(law: Colours, points: Points, block: Block, result: Tile) -> None:
    """Binomials of any one p, given their sum. With p = n / total, none of their terms cancel."""
    x = take_counts(law.n, points, block, result)
    for s in range(x.strips):
        n, total = pick_trials(law.n, block, s), pick_trials(law.totals, block, s)
        p, beyond = n / maximum(total, 1.0), floats(0.0)
        value = -_log_binomial_mass(n, total, p)
        for k in range(x.rows):
            items = to_floats(as_words(pick(law.colors, block, k, s)))
            value += _log_binomial_mass(minimum(x[k, s], items), items, p)
            beyond = where(x[k, s] > items, -math.inf, beyond)
        result[s] = where(result[s] + beyond == 0.0, minimum(value, 0.0), result[s] + beyond)
