"""Truncated normal and t laws: exact draws, by rejection from the tilted proposal, and densities."""

import math
from typing import NamedTuple

from ..blocks import Block, Points, pick, side_block, single_for, store_rows, take, take_points
from ..compiler.arena import Arena, mark, rewind, tally_in_call
from ..compiler.functions import implements, inline, kernel, subroutine
from ..compiler.hints import Floats, OutRows, Record, Tile, Vector
from ..compiler.memory import part, read, read_index, write
from ..compiler.python import require, tally
from ..compiler.types import LANES
from ..compiler.vectors import as_words, fma, lane_numbers, maximum, minimum, where, words
from ..maths.elementary import exp, log
from ..run import Plan, fill, log_density, plan
from ..variates.bits import (
    ATTEMPT,
    FIRST,
    SECOND,
    Stream,
    fill_runs,
    group_rows,
    take_random,
    uniform,
)
from ..variates.queues import enqueue
from .interval import AIMED, Side, aim, interval, moved, to_quantiles
from .ordering import PEAK
from .proposal import RADIAL, Proposal, place, propose
from .standard import Limits

_LOC, _SCALE, _LOWER, _UPPER = range(4)  # the fields of `Limits`
_WIDEST_RETRY = 64  # lanes, among which the last few rows try several attempts side by side
# A box is refused if this many proposals put its rate of acceptance below the least.
TRIALS, LEAST_RATE = 4096, 1e-6
FARTHEST = -1e12  # a log-mass below this leaves the weights fewer than four digits
_TRIALS_AT_ONCE = 16
# As many as a slot can name; at the least rate, one row in 1e14 needs more.
_MOST_ATTEMPTS = 1 << 25


class Rejection(NamedTuple):
    proposal: Proposal
    limits: Limits


class Independent(NamedTuple):
    """A normal law with independent components, which needs no rejection."""

    limits: Limits


class Restricted(NamedTuple):
    """The density."""

    whole: Record
    limits: Limits
    log_mass: Vector


@implements(plan)
def _plan(law: Rejection, dim: int) -> Plan:
    shared = len(law.proposal.recipes) == 1
    return Plan(
        dim * (15.0 + 0.05 * dim), 3 * dim + 8, max(4 * LANES, group_rows(dim + 1)), not shared, 0
    )


@implements(plan)
def _plan_independent(law: Independent, dim: int) -> Plan:
    return Plan(8.0 * dim, dim + AIMED + 8, group_rows(dim), False, 0)


@subroutine
def _take_limits(limits: Limits, block: Block, k: int, own: Tile) -> None:
    """Component k's, with a row for each field."""
    for field in range(len(limits)):
        values = limits[field]
        for s in range(own.strips):
            own[field, s] = pick(values, block, k, s)


@inline
def _within(own: Tile, s: int, z: Floats) -> Floats:
    """Rounding may not take a draw out of the box."""
    x = where(own[_SCALE, s] > 0.0, fma(z, own[_SCALE, s], own[_LOC, s]), own[_LOC, s])
    return minimum(maximum(x, own[_LOWER, s]), own[_UPPER, s])


@implements(fill)
def _fill_independent(law: Independent, stream: Stream, block: Block, out: OutRows) -> None:
    arena, row, step, used, width, _, member, members, spare = block
    in_turn = Block(arena, row, step, used, width, 1, member, members, spare)  # see `bits`
    x = take_random(stream, in_turn, FIRST, out.shape[1])
    aims, own = take(block, AIMED), take(block, len(law.limits))
    for k in range(x.rows):
        _take_limits(law.limits, block, k, own)
        for s in range(x.strips):
            side = Side(own[_LOWER, s], own[_UPPER, s], own[_UPPER, s] - own[_LOWER, s])
            x[k, s] = uniform(as_words(x[k, s]))
            aim(interval(moved(side, own[_LOC, s], 1.0 / own[_SCALE, s])), x[k, s], aims, s)
        to_quantiles(aims, part(x, k, 1))
        for s in range(x.strips):
            x[k, s] = _within(own, s, x[k, s])
    store_rows(x, block, out)


@subroutine
def _attempt(proposal: Proposal, block: Block, u: Tile) -> tuple[Tile, Tile]:
    """From words: proposals, and a row that is positive where one is accepted."""
    for i in range(u.size):
        u[i] = uniform(as_words(u[i]))
    draws = propose(proposal, block, u, proposal.dim, proposal.dim, 0.0)
    for s in range(u.strips):
        draws.logs[s] -= log(u[u.rows - 1, s])
    return place(proposal, block, draws, take(block, proposal.dim)), draws.logs


@subroutine
def _retry(
    proposal: Proposal,
    stream: Stream,
    block: Block,
    queue: Tile,
    length: int,
    first: int,
    tries: int,
    x: Tile,
) -> int:
    """Give each queued row `tries` attempts from `first` on. Those that fail all stay, and are counted."""
    before = mark(block.arena)
    again = side_block(block, length * tries)
    lanes, slots = take(again, 1), take(again, 1)
    for i in range(again.width):
        row = read_index(queue, min(i // tries, length - 1))
        write(again.members, i, read_index(block.members, row))
        write(lanes, i, row)
        write(slots, i, SECOND + (first + i % tries) * ATTEMPT)
    u = take(again, proposal.dim + 1 + RADIAL * proposal.mixed)
    for s in range(u.strips):
        fill_runs(stream, as_words(lanes[s]), as_words(slots[s]), u, s)
    proposed, margins = _attempt(proposal, again, u)
    remaining = 0
    for entry in range(length):
        row, i = read_index(queue, entry), entry * tries
        while i < (entry + 1) * tries and not read(margins, i) > 0.0:
            i += 1
        if i == (entry + 1) * tries:
            write(queue, remaining, row)
            remaining += 1
            continue
        for k in range(x.rows):
            write(x, k * block.width + row, read(proposed, k * again.width + i))
    rewind(block.arena, before)
    return remaining


@implements(fill)
def _fill(law: Rejection, stream: Stream, block: Block, out: OutRows) -> None:
    proposal, dim = law.proposal, law.proposal.dim
    u = take_random(stream, block, FIRST, dim + 1 + RADIAL * proposal.mixed)
    (x, margins), queue, length = _attempt(proposal, block, u), take(block, 2), 0
    for s in range(x.strips):
        failed = ~(margins[s] > 0.0) & (lane_numbers() + s * LANES < block.used)
        length = enqueue(queue, length, failed, s * LANES)
    attempts = 0
    while length:
        tries = max(1, max(LANES, min(attempts, _WIDEST_RETRY)) // length)
        tally_in_call(block.arena, length * tries * dim * (dim + 100.0))
        length = _retry(proposal, stream, block, queue, length, attempts, tries, x)
        attempts += tries
        require(attempts < _MOST_ATTEMPTS)
    own = take(block, len(law.limits))
    for k in range(dim):
        _take_limits(law.limits, block, k, own)
        for s in range(x.strips):
            x[k, s] = _within(own, s, x[k, s])
    store_rows(x, block, out)


@implements(plan)
def _plan_restricted(law: Restricted, dim: int) -> Plan:
    return plan(law.whole, dim)


@implements(log_density)
def _density(law: Restricted, points: Points, block: Block, result: Tile) -> None:
    log_density(law.whole, points, block, result)
    x = take_points(points, block)
    for s in range(x.strips):
        change = -pick(law.log_mass, block, 0, s)
        for k in range(x.rows):
            lower, upper = pick(law.limits.lower, block, k, s), pick(law.limits.upper, block, k, s)
            change = where((x[k, s] < lower) | (x[k, s] > upper), -math.inf, change)
        result[s] += change


@kernel
def first_hopeless(arena: Arena, proposal: Proposal) -> tuple[int, float]:
    """The first member whose draws would practically never be accepted, or -1; and its rate.

    One proposal each, on fixed random numbers, clears nearly all.
    """
    members, start, operations = len(proposal.recipes), mark(arena), 0.0
    for first in range(0, members, _WIDEST_RETRY):
        rewind(arena, start)
        block = side_block(single_for(arena).block, min(_WIDEST_RETRY, members - first))
        for i in range(block.width):
            write(block.members, i, min(first + i, members - 1))
        weights = _trial_weights(proposal, block, -1, 0)
        for i in range(block.used):
            total, trials, before = read(weights, i), 1, mark(arena)
            while total < TRIALS * LEAST_RATE and trials < TRIALS:
                operations = tally(
                    operations + _TRIALS_AT_ONCE * proposal.dim * (proposal.dim + 100.0)
                )
                more = _trial_weights(
                    proposal, side_block(block, _TRIALS_AT_ONCE), first + i, trials
                )
                for j in range(_TRIALS_AT_ONCE):
                    total += read(more, j)
                trials += _TRIALS_AT_ONCE
                rewind(arena, before)
            if total < TRIALS * LEAST_RATE or not proposal.recipes[first + i, PEAK] > FARTHEST:
                return first + i, total / trials
    return -1, 1.0


@subroutine
def _trial_weights(proposal: Proposal, block: Block, member: int, first: int) -> Tile:
    """With a `member`, trials from `first` on; and without, each lane's first."""
    block = Block(block.arena, 0, 1, block.used, block.width, 1, member, block.members, block.spare)
    u = take(block, proposal.dim + RADIAL * proposal.mixed)
    for s in range(u.strips):
        trials = (lane_numbers() + (first + s * LANES)) * int(member >= 0)
        fill_runs(Stream(0, 0, 0, 1), trials, words(0), u, s)
    for i in range(u.size):
        u[i] = uniform(as_words(u[i]))
    logs = propose(proposal, block, u, proposal.dim, proposal.dim, 0.0).logs
    for s in range(u.strips):
        logs[s] = exp(logs[s])
    return logs
