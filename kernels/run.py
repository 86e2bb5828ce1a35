"""The one loop over blocks, for draws and for densities, and what it asks of a law's record."""

from typing import Any, NamedTuple

from .blocks import PLAIN, Block, Points, Single, store_rows, take
from .compiler.arena import Arena, mark, new_integers, new_scratch, new_tile, release_gil, rewind
from .compiler.functions import generic, implements, inline, kernel, subroutine
from .compiler.hints import Either, OutRows, OutVector, Record, Tile
from .compiler.memory import part, reshape, write
from .compiler.python import Source, check_signals, fetch_and_add, require, take_words
from .compiler.types import LANES
from .variates.bits import Stream, group_rows

_CACHED_VALUES = 4096  # 32 KB of scratch stays in any L1 cache
_MOST_VALUES = 400_000  # 3 MB of scratch a thread, unless a single strip needs more
_WIDEST_BLOCK = 1024  # rows; wider blocks save no more overhead
_PRODUCT_WIDTH = 4 * LANES  # rows that share each pass over a factor too large for the cache
# In nanoseconds. Ctrl-C waits for the end of a piece; and handing the GIL over takes some 100.
_LONGEST_PIECE, _LONGEST_WITH_GIL = 1e7, 2000.0
_PIECES_A_THREAD = 8  # so that a thread that starts late or runs slowly holds nobody up


class Plan(NamedTuple):
    """How best to cut a call into blocks. It never affects a result."""

    cost: float  # rough nanoseconds a row, on a fast core
    values: int  # roughly, that a row keeps in scratch memory
    width: int  # rows that a block should have even if they overflow the L1 cache
    by_member: bool  # whether it is much faster when all lanes share their parameters
    alone: int  # up to this many rows in a call, each has a block of its own; see `blocks`


@inline
def plain_plan(cost: float, dim: int) -> Plan:
    """For a law that keeps each draw, and the variates behind it."""
    return Plan(cost, 2 * dim + 2, max(_PRODUCT_WIDTH, group_rows(dim)), False, 0)


@generic
def plan(law: Record, dim: int) -> Plan:
    return plain_plan(4.0 * dim, dim)


@generic
def equipped(law: Any, arena: Arena, rows: int, dim: int) -> Any:
    """The record with any tables that so many rows would repay. They must change no draw."""
    return law


@generic
def fill(law: Record, stream: Stream, block: Any, out: OutRows) -> None:
    """Put the block's draws in `out`."""
    raise NotImplementedError


@generic
def log_density(law: Record, points: Points, block: Any, result: Tile) -> None:
    """Put the value at each of the block's points in the one row of `result`.

    A record may stand for another function of a point, such as a distance, or a map with a row for
    each component. By default it has none.
    """
    require(False)


class Undefined(NamedTuple):
    """The density of a law that has none."""

    unused: int


@implements(plan)
def _plan_either(law: Either, dim: int) -> Plan:
    return plan(law.first, dim) if law.is_first else plan(law.second, dim)


@implements(equipped)
def _equip_either(law: Either, arena: Arena, rows: int, dim: int) -> Either:
    first = equipped(law.first, arena, rows if law.is_first else 0, dim)
    return Either(
        law.is_first, first, equipped(law.second, arena, 0 if law.is_first else rows, dim)
    )


@implements(fill)
def _fill_either(law: Either, stream: Stream, block: Block, out: OutRows) -> None:
    if law.is_first:
        fill(law.first, stream, block, out)
    else:
        fill(law.second, stream, block, out)


class OneByOne(NamedTuple):
    """The law's own results, with each row alone. For a few long ones, it leaves no lane idle."""

    law: Record


@implements(plan)
def _plan_one_by_one(wrapper: OneByOne, dim: int) -> Plan:
    return Plan(plan(wrapper.law, dim).cost, dim, LANES, False, 2**62)


@implements(fill)
def _fill_one_by_one(wrapper: OneByOne, stream: Stream, block: Block, out: OutRows) -> None:
    fill(wrapper.law, stream, Single(block), out)


@implements(log_density)
def _evaluate_one_by_one(wrapper: OneByOne, points: Points, block: Block, result: Tile) -> None:
    log_density(wrapper.law, points, Single(block), result)


class _Draws(NamedTuple):
    key: int
    offset: int
    first: int  # the number of the first row in the stream


@generic
def _process(points: Any, law: Record, block: Block, out: OutRows) -> None:
    result = take(block, out.shape[1])
    log_density(law, points, block, result)
    store_rows(result, block, out)


@implements(_process)
def _process_draws(draws: _Draws, law: Record, block: Block, out: OutRows) -> None:
    fill(law, Stream(draws.key, draws.offset, draws.first + block.row, block.step), block, out)


class Mapped(NamedTuple):
    """A law's draws, of `dim` components, through a map; see `log_density`."""

    law: Record
    dim: int
    map: Record


@implements(plan)
def _plan_mapped(mapped: Mapped, dim: int) -> Plan:
    cost, values, width, by_member, _ = plan(mapped.law, mapped.dim)
    return Plan(cost + plan(mapped.map, mapped.dim).cost, values + dim, width, by_member, 0)


@inline
def scratch_rows(block: Block, dim: int) -> tuple[Any, Block]:
    """Make a table for draws that are a step on the way, and the block that numbers its rows from 0."""
    arena, _, _, used, width, batch, member, members, spare = block
    rows = reshape(new_scratch(arena, width * dim), (width, dim))
    return rows, Block(arena, 0, 1, used, width, batch, member, members, spare)


@inline
def drawn_points(law: Record, stream: Stream, block: Block, rows: OutRows) -> Points:
    """Fill the block's rows with draws, and return them as points."""
    before = mark(block.arena)
    fill(law, stream, block, rows)
    rewind(block.arena, before)
    return Points(reshape(rows, (1, *rows.shape)), new_integers(block.arena, (0,)), PLAIN)


@implements(fill)
def _fill_mapped(mapped: Mapped, stream: Stream, block: Block, out: OutRows) -> None:
    """The draws pass through `out` itself if they fit, and so the map sees their own rows."""
    rows, inner = (out, block) if mapped.dim == out.shape[1] else scratch_rows(block, mapped.dim)
    points = drawn_points(mapped.law, stream, inner, rows)
    result = take(block, out.shape[1])
    log_density(mapped.map, points, inner, result)
    store_rows(result, block, out)


class _Cut(NamedTuple):
    rows: int
    batch: int
    by_member: bool  # whether each block has one member's draws
    blocks: int
    width: int  # of a whole block
    lead: int  # rows that the first block lacks, so that the others start where groups of rows do


@inline
def _cut(wishes: Plan, first: int, rows: int, batch: int) -> _Cut:
    if rows <= wishes.alone:
        return _Cut(rows, batch, True, rows, 1, 0)
    if rows <= LANES:
        return _Cut(rows, batch, batch == 1, 1, LANES, 0)
    width, values = _WIDEST_BLOCK, wishes.values
    while width > LANES and width * values > (
        _CACHED_VALUES if width > wishes.width else _MOST_VALUES
    ):
        width //= 2
    if batch == 1:
        lead = first & (width - 1)
        return _Cut(rows, 1, True, (lead + rows - 1) // width + 1, width, lead)
    by_member = wishes.by_member and rows >= LANES * batch
    run = rows // batch if by_member else rows
    return _Cut(rows, batch, by_member, ((run - 1) // width + 1) * (rows // run), width, 0)


@inline
def _locate(arena: Arena, cut: _Cut, index: int) -> Block:
    batch, step, member = cut.batch, 1, -1
    if cut.by_member and batch > 1:
        draw, member, step = index // batch * cut.width, index % batch, batch
        row, used = draw * batch + member, min(cut.width, cut.rows // batch - draw)
    else:
        row = max(0, index * cut.width - cut.lead)
        used = min((index + 1) * cut.width - cut.lead, cut.rows) - row
        member = 0 if batch == 1 else -1
    strips = (used + LANES - 1) // LANES
    own = new_tile(arena, 3, strips)
    if member < 0:
        following = row % batch
        for i in range(strips * LANES):
            write(own, i, following)
            following = following + 1 if following + 1 < batch else 0
    width = min(cut.width, strips * LANES)
    return Block(arena, row, step, used, width, batch, member, part(own, 0, 1), part(own, 1, 2))


class Team(NamedTuple):
    """The threads that make the same call, and share its blocks."""

    size: int
    progress: int  # the address of the first block that none has claimed; unused by a lone thread


@subroutine
def _run(
    arena: Arena, job: Record, law: Record, cost: float, cut: _Cut, out: OutRows, team: Team
) -> None:
    start, first = mark(arena), 0
    if cost > _LONGEST_WITH_GIL:
        release_gil(arena)
    pieces = max(cost / _LONGEST_PIECE, 1 if team.size == 1 else team.size * _PIECES_A_THREAD)
    piece = max(1, int(cut.blocks / pieces))
    while True:
        if team.size > 1:
            first = fetch_and_add(team.progress, piece)
        for index in range(first, min(first + piece, cut.blocks)):
            _process(job, law, _locate(arena, cut, index), out)
            rewind(arena, start)
        first += piece
        if first >= cut.blocks:
            return
        if cost > _LONGEST_PIECE:
            check_signals()


@kernel
def seed(source: Source) -> tuple[int, int]:
    return take_words(source)


@kernel
def row_cost(dim: int, law: Record) -> float:
    return plan(law, dim).cost


@kernel
def draw(
    arena: Arena, law: Record, source: Source, first: int, out: OutRows, batch: int, team: Team
) -> None:
    """Fill `out` with the rows of the stream from `first` on."""
    key, offset = take_words(source)
    if len(out):
        (rows, dim), wishes = out.shape, plan(law, out.shape[1])
        law, cut = equipped(law, arena, rows // team.size, dim), _cut(wishes, first, rows, batch)
        _run(arena, _Draws(key, offset, first), law, wishes.cost * rows, cut, out, team)


@kernel
def evaluate(
    arena: Arena, law: Record, points: Points, out: OutVector, columns: int, batch: int, team: Team
) -> None:
    """Fill `out`, with so many `columns` for each point."""
    if len(out):
        rows, wishes = len(out) // columns, plan(law, points.values.shape[2])
        cut = _cut(wishes, 0, rows, batch)
        _run(arena, points, law, wishes.cost * rows, cut, reshape(out, (rows, columns)), team)
