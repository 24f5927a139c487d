"""Solving cells in lanes: each has its own time, step and schedule, and is refilled when done.

Lanes that want the same generated function get it in one call, under a mask, so a cell's result
never depends on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from popdyn.codegen.compiling import helper, inlined, kernel
from popdyn.codegen.lanes import LANES, absolute, call, first, larger, load, marked, store
from popdyn.residuals.ode.codegen import layout
from popdyn.residuals.ode.codegen.layout import (
    ALL_STEPS,
    FLOOR_SHARE,
    INDEX,
    MASK,
    NOW,
    STEP,
    STEPS,
    TIME,
    Program,
)
from popdyn.residuals.ode.kernels import schedule
from popdyn.residuals.ode.kernels.schedule import (
    ADVANCE,
    ATTEMPT,
    DECIDE,
    DOSE,
    FINISH,
    JUMP,
    OBSERVE,
    RECORDED,
    REFRESH,
    SHIFT_BACK,
    SLOT,
    STATUS,
    Schedule,
)
from popdyn.residuals.ode.kernels.stepping import MAX_STEPS, advance, leap, note, renew_rates

_ATTEMPTS = 6
_REFILL = 4  # empty lanes are filled this many at a time, so that they share the cost of starting


class Tables(NamedTuple):
    """A program's arrays, as `codegen.program.Compiled` describes them, and the scales."""

    placement: Any  # for each sum: its row, and its place as a * n + b * slot + c in the results
    owners: Any
    impulses: Any
    switch_kinds: Any
    changes: Any  # for each equation, the product of the changes of phi by which it is judged
    sizes: Any  # a guess for each state that starts at zero


class Room(NamedTuple):
    """The memory of one thread."""

    work: Any
    own: Any
    pending: Any


class Records(NamedTuple):
    """What a solve writes down besides its sums. Empty arrays ask for nothing."""

    rows: Any  # the record of each observation
    offsets: Any  # where those of each slot begin
    details: (
        Any  # for each slot: how many records, the time reached, the steps, and each state's peak
    )
    window: Any


@inlined
def _enter(
    work: Any, p: Program, own: Any, lane: int, plan: Schedule, phi: Any, cells: Any
) -> None:
    slot = np.uint64(own[lane, SLOT])
    cell = cells[slot]
    for column in range(phi.shape[1]):
        work[p.phi + column, lane] = phi[slot, column]
    for column in range(plan.constants.shape[1]):
        work[p.constants + column, lane] = plan.constants[cell, column]
    for k in range(p.n_switches):
        work[p.flags + k, lane] = 0
    for field in range(STATUS, schedule.N_FIELDS):
        own[lane, field] = 0
    own[lane, schedule.CURSOR], own[lane, schedule.LAST] = plan.starts[cell], plan.starts[cell + 1]
    own[lane, schedule.DECADE], own[lane, schedule.OWES_POINT] = p.steady, 1
    work[NOW, lane], work[STEP, lane], work[layout.SETTLING, lane] = plan.start, plan.span, p.steady
    work[STEPS, lane] = work[ALL_STEPS, lane] = 0


@inlined
def _set_floors(work: Any, p: Program, own: Any, lane: int, sizes: Any) -> None:
    for i in range(p.n_states):
        size = work[p.peak + i, lane] = abs(work[p.state + i, lane])
        if own[lane, ATTEMPT] == 0:
            work[p.guess + i, lane] = FLOOR_SHARE * (size if size > 0 else sizes[i])
        work[p.floor + i, lane] = work[p.guess + i, lane]
        work[p.needed + i, lane], work[p.regrowth + i, lane] = np.inf, 0.0


@inlined
def _must_repeat(work: Any, p: Program, own: Any, lane: int) -> bool:
    """Solve again if a state stayed, or mattered, so far below its guess that errors went unseen.

    Tolerances then follow the states in any unit. A state that rests at zero gets smaller with
    every attempt, which is a failure only if it matters.
    """
    if own[lane, STATUS] != layout.SOLVED:
        return False
    own[lane, ATTEMPT] += 1
    repeat, last = False, own[lane, ATTEMPT] == _ATTEMPTS
    for i in range(p.n_states):
        guess, peak = work[p.guess + i, lane], work[p.peak + i, lane]
        needed = work[p.needed + i, lane]
        if needed == 0 or (last and needed < 0.1 * guess):
            own[lane, STATUS], work[p.peak + i, lane] = layout.STATE_LOST, np.inf
            return False
        if needed < 0.1 * guess or 1e-250 < peak < 10 * guess:
            work[p.guess + i, lane], repeat = FLOOR_SHARE * min(needed, peak), not last
    return repeat and not p.leap


@inlined
def _deliver(
    work: Any, p: Program, own: Any, lane: int, placement: Any, status: Any, sums: Any, details: Any
) -> None:
    slot, check = own[lane, SLOT], 0.0
    for k in range(len(placement)):
        value = work[np.uint64(placement[k, 0]), lane]
        place = placement[k, 1] * len(status) + placement[k, 2] * slot + placement[k, 3]
        sums[np.uint64(place)] = value
        check += value
    status[slot] = own[lane, STATUS]
    if status[slot] == layout.SOLVED and not np.isfinite(check):
        status[slot] = layout.NOT_FINITE
    if status[slot] != layout.SOLVED and len(placement):
        sums[slot] = np.inf  # the deviance
    if len(details):
        details[slot, 0], details[slot, 1] = own[lane, RECORDED], work[NOW, lane]
        details[slot, 2] = work[ALL_STEPS, lane]
        for i in range(p.n_states):
            rate = work[p.stages + i, lane]
            broken = own[lane, STATUS] != layout.SOLVED and not np.isfinite(rate)
            details[slot, 3 + i] = np.inf if broken else work[p.peak + i, lane]


@inlined
def _shift(work: Any, p: Program, sign: float) -> None:
    if p.shift:
        store(work, layout.SIGN, sign)
        call(work, p.shift, 0, 0)


@helper
def _jump(work: Any, p: Program, own: Any, lanes: int, switch_kinds: Any) -> None:
    _shift(work, p, 1.0)
    if p.jump:
        call(work, p.jump, 0, 0)
        for i in range(p.n_states):
            size = absolute(load(work, p.state + i))
            store(work, p.peak + i, larger(size, load(work, p.peak + i)))
    switched = False
    while lanes:
        lane, lanes = first(lanes), lanes & (lanes - 1)
        if work[INDEX, lane] >= p.n_states:
            work[p.flags + own[lane, schedule.SWITCH], lane] += 1
            switched = True
        own[lane, schedule.SHIFTED] = p.lingers
        work[STEPS, lane] += 1
        if work[STEPS, lane] > MAX_STEPS:
            own[lane, STATUS] = layout.TOO_MANY_STEPS
    if switched:
        schedule.refresh(work, p, own, switch_kinds)
    if not p.lingers:
        _shift(work, p, -1.0)


@inlined
def _record(work: Any, p: Program, own: Any, lane: int, rows: Any, offsets: Any) -> None:
    row = offsets[own[lane, SLOT]] + own[lane, RECORDED]
    if row == offsets[own[lane, SLOT] + 1]:
        own[lane, STATUS] = layout.NEEDS_ROOM
        return
    for k in range(p.n_record):
        rows[row, k] = work[p.record + k, lane]
    own[lane, RECORDED] += 1


@inlined
def _next_action(
    work: Any,
    p: Program,
    own: Any,
    lane: int,
    plan: Schedule,
    pending: Any,
    window: Any,
    tolerance: float,
) -> int:
    action = DECIDE
    while action == DECIDE:
        if own[lane, STATUS] != layout.SOLVED:
            action = FINISH
        elif own[lane, schedule.DECADE]:
            action = schedule.settle(work, p, own, lane, plan.span, tolerance)
        else:
            action = schedule.decide(work, p, own, lane, plan.what, plan.when, pending, window)
    return action


@kernel
def solve(
    p: Program,
    tables: Tables,
    plan: Schedule,
    room: Room,
    phi: Any,
    cells: Any,
    tolerance: float,
    nudge: float,
    status: Any,
    sums: Any,
    records: Records,
) -> None:
    """Run cell `cells[slot]` with the parameters `phi[slot]`, for each slot."""
    work, own, pending = room
    store(work, layout.START, plan.start)
    store(work, layout.WIDTH, plan.width)
    store(work, layout.NUDGE, nudge)
    tracing = records.window[0] == records.window[0]
    # Sets of lanes. A fresh one's rates have changed since its last step.
    empty, deciding, advancing, fresh = 2**LANES - 1, 0, 0, 0
    n_empty, waiting = LANES, 0

    while True:
        beginning = refreshing = dosing = jumping = shifting = observing = 0
        while deciding:
            lane, bit = first(deciding), deciding & -deciding
            deciding ^= bit
            action = _next_action(work, p, own, lane, plan, pending, records.window, tolerance)
            if action == ADVANCE:
                advancing |= bit
            elif action == OBSERVE:
                observing |= bit
            elif action == JUMP:
                jumping |= bit
            elif action == SHIFT_BACK:
                shifting |= bit
            elif action == DOSE:
                dosing |= bit
            elif action == REFRESH:
                refreshing |= bit
            elif _must_repeat(work, p, own, lane):
                beginning |= bit
            else:
                _deliver(work, p, own, lane, tables.placement, status, sums, records.details)
                empty, n_empty = empty | bit, n_empty + 1
        if n_empty >= _REFILL:
            while empty and waiting < len(cells):
                lane, bit = first(empty), empty & -empty
                own[lane, SLOT], own[lane, ATTEMPT] = waiting, 0
                empty, beginning = empty ^ bit, beginning | bit
                n_empty, waiting = n_empty - 1, waiting + 1
            if n_empty == LANES:
                return

        changing = beginning | refreshing | jumping | shifting
        deciding, fresh = changing | dosing | observing, fresh | changing
        if not deciding:  # only once every lane is ready, so that steps are shared
            if p.leap:
                leap(work, p, own, advancing)
                deciding = advancing
            else:
                if fresh & advancing:
                    deciding = renew_rates(work, p, own, fresh & advancing)
                    fresh &= ~advancing
                if not deciding:
                    deciding = advance(
                        work, p, own, advancing, tables.owners, tables.changes, tolerance, tracing
                    )
            advancing ^= deciding
            continue

        note(own, changing, schedule.RESTING, 0)
        lanes = beginning
        while lanes:
            lane, lanes = first(lanes), lanes & (lanes - 1)
            _enter(work, p, own, lane, plan, phi, cells)
        store(work, TIME, load(work, NOW))
        if beginning | refreshing:
            store(work, MASK, marked(beginning | refreshing))
            schedule.refresh(work, p, own, tables.switch_kinds)
        if beginning:
            store(work, MASK, marked(beginning))
            call(work, p.start, 0, 0)
            while beginning:
                lane, beginning = first(beginning), beginning & (beginning - 1)
                _set_floors(work, p, own, lane, tables.sizes)
        if dosing:
            call(work, p.dose, 0, 0)
            while dosing:
                lane, dosing = first(dosing), dosing & (dosing - 1)
                schedule.queue_impulses(work, p, own, lane, tables.impulses, pending)
        if jumping:
            store(work, MASK, marked(jumping))
            _jump(work, p, own, jumping, tables.switch_kinds)
        if shifting:
            store(work, MASK, marked(shifting))
            _shift(work, p, -1.0)
        if observing:
            lanes = observing if p.rounds_doses else 0
            while lanes:
                lane, lanes = first(lanes), lanes & (lanes - 1)
                schedule.offer_nearest_impulse(work, p, own, lane, pending)
            store(work, MASK, marked(observing))
            call(work, p.observe, 0, 0)
            while observing and p.n_record:
                lane, observing = first(observing), observing & (observing - 1)
                _record(work, p, own, lane, records.rows, records.offsets)
