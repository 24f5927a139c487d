"""Solving cells in lanes: each has its own time, step and schedule, and is refilled when done.

Lanes that want the same generated function get it in one call, under a mask, so a cell's result
never depends on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from popdyn.kernels import layout, schedule
from popdyn.kernels.compiling import helper, inlined, kernel
from popdyn.kernels.lanes import LANES, absolute, call, load, store
from popdyn.kernels.layout import ERROR, INDEX, MASK, NOW, STEP, STOP, TIME, Program
from popdyn.kernels.schedule import (
    ACTION,
    ADVANCE,
    ALL_STEPS,
    ATTEMPT,
    BEGIN,
    BUDGET,
    DECIDE,
    DOSE,
    FINISH,
    FRESH,
    IDLE,
    JUMP,
    OBSERVE,
    RECORDED,
    REFRESH,
    SLOT,
    STATUS,
    STEPS,
    STRAINED,
    Schedule,
)
from popdyn.kernels.steppers import choose_length, explicit_step, judge, stiff_step

MAX_STEPS = 50_000  # between two rows of a schedule
_FLOOR = 1e-3  # of a state's size
_ATTEMPTS = 6
_STIFF_AFTER = 6  # strained steps
_NO_BUDGET = 2**62


class Tables(NamedTuple):
    """A program's arrays, as `codegen.ode.program.Compiled` describes them, and the scales."""

    placement: Any  # for each sum: its row, and its place as a * n + b * slot + c in the results
    owners: Any
    impulses: Any
    repeats: Any
    typical: Any  # the change of each column of phi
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
    details: Any  # for each slot: how many records, the time reached, and each state's peak
    window: Any


@inlined
def _mask(work: Any, own: Any, action: int) -> None:
    for lane in range(LANES):
        work[MASK, lane] = own[lane, ACTION] == action


@helper
def _enter(work: Any, p: Program, own: Any, lane: int, plan: Schedule, phi: Any, cell: int) -> None:
    slot = own[lane, SLOT]
    for column in range(phi.shape[1]):
        work[p.phi + column, lane] = phi[slot, column]
    for column in range(plan.constants.shape[1]):
        work[p.constants + column, lane] = plan.constants[cell, column]
    for k in range(p.n_switches):
        work[p.flags + k, lane] = 0
    for field in range(STATUS, schedule.N_FIELDS):
        if field != ATTEMPT and field != BUDGET:
            own[lane, field] = 0
    own[lane, schedule.CURSOR], own[lane, schedule.LAST] = plan.starts[cell], plan.starts[cell + 1]
    own[lane, schedule.DECADE], own[lane, schedule.OWES_POINT] = p.steady, 1
    work[NOW, lane], work[STEP, lane], work[layout.SETTLING, lane] = plan.start, plan.span, p.steady


@inlined
def _set_floors(work: Any, p: Program, own: Any, lane: int, sizes: Any) -> None:
    attempt = own[lane, ATTEMPT]
    for i in range(p.n_states):
        size = work[p.peak + i, lane] = abs(work[p.state + i, lane])
        if attempt == 0 or attempt == _ATTEMPTS:
            work[p.floor + i, lane] = _FLOOR * (size if size > 0 else sizes[i])


@helper
def _must_repeat(work: Any, p: Program, own: Any, lane: int) -> bool:
    """Solve again if a state stayed so far below its guessed size that its errors went unseen.

    Tolerances then follow the states in any unit. A state that is only rounding noise cannot be
    solved to its own size: a repeat that runs over budget goes back to the guess.
    """
    attempt = own[lane, ATTEMPT]
    if own[lane, STATUS] == layout.TOO_MANY_STEPS and 0 < attempt < _ATTEMPTS:
        own[lane, ATTEMPT], own[lane, BUDGET] = _ATTEMPTS, _NO_BUDGET
        return True
    repeat = False
    if own[lane, STATUS] == layout.SOLVED and attempt + 1 < _ATTEMPTS:
        for i in range(p.n_states):
            if 1e-250 < work[p.peak + i, lane] < 10 * work[p.floor + i, lane]:
                work[p.floor + i, lane] = _FLOOR * work[p.peak + i, lane]
                repeat = True
    own[lane, ATTEMPT] += 1
    own[lane, BUDGET] = 20 * own[lane, ALL_STEPS] + 1000
    return repeat


@helper
def _deliver(
    work: Any, p: Program, own: Any, lane: int, placement: Any, status: Any, sums: Any, details: Any
) -> None:
    slot, check = own[lane, SLOT], 0.0
    for k in range(len(placement)):
        value = work[placement[k, 0], lane]
        sums[placement[k, 1] * len(status) + placement[k, 2] * slot + placement[k, 3]] = value
        check += value
    status[slot] = own[lane, STATUS]
    if status[slot] == layout.SOLVED and not np.isfinite(check):
        status[slot] = layout.NOT_FINITE
    if status[slot] != layout.SOLVED and len(placement):
        sums[slot] = np.inf  # the deviance
    if len(details):
        details[slot, 0], details[slot, 1] = own[lane, RECORDED], work[NOW, lane]
        for i in range(p.n_states):
            rate = work[p.stages + i, lane]
            broken = own[lane, STATUS] != layout.SOLVED and not np.isfinite(rate)
            details[slot, 2 + i] = np.inf if broken else work[p.peak + i, lane]


@helper
def _jump(work: Any, p: Program, own: Any, repeats: Any) -> None:
    if p.shift:
        store(work, layout.SIGN, 1.0)
        call(work, p.shift, 0, 0)
    if p.jump:
        call(work, p.jump, 0, 0)
    switched = False
    for lane in range(LANES):
        if own[lane, ACTION] == JUMP:
            if work[INDEX, lane] >= p.n_states:
                work[p.flags + own[lane, schedule.SWITCH], lane] += 1
                switched = True
            own[lane, FRESH], own[lane, schedule.RESTING] = 1, 0
            own[lane, STEPS] += 1
            if own[lane, STEPS] > MAX_STEPS:
                own[lane, STATUS] = layout.TOO_MANY_STEPS
            for i in range(p.n_states):
                work[p.peak + i, lane] = max(work[p.peak + i, lane], abs(work[p.state + i, lane]))
    if switched:
        schedule.refresh(work, p, own, repeats)
    if p.shift:
        store(work, layout.SIGN, -1.0)
        call(work, p.shift, 0, 0)


@inlined
def _record(work: Any, p: Program, own: Any, lane: int, rows: Any, offsets: Any) -> None:
    row = offsets[own[lane, SLOT]] + own[lane, RECORDED]
    if row == offsets[own[lane, SLOT] + 1]:
        own[lane, STATUS] = layout.NEEDS_ROOM
        return
    for k in range(p.n_record):
        rows[row, k] = work[p.record + k, lane]
    own[lane, RECORDED] += 1


@helper
def _renew_rates(work: Any, p: Program, own: Any) -> None:
    """After a change, start explicitly again; a cell that is at rest needs no steps at all."""
    call(work, p.rates, p.state, p.stages)
    activity = absolute(load(work, p.stages))
    for k in range(1, p.n_equations):
        activity = activity + absolute(load(work, p.stages + k))
    store(work, ERROR, activity)
    for lane in range(LANES):
        if own[lane, ACTION] == ADVANCE and own[lane, FRESH]:
            own[lane, FRESH], own[lane, STRAINED] = 0, 0
            if not np.isfinite(work[ERROR, lane]):
                own[lane, STATUS], own[lane, ACTION] = layout.NOT_FINITE, DECIDE
            elif p.autonomous and work[ERROR, lane] == 0:
                own[lane, schedule.RESTING], own[lane, ACTION] = 1, DECIDE


@inlined
def _after_step(work: Any, p: Program, own: Any, lane: int, tracing: bool) -> None:
    now, step, accepted = work[NOW, lane], work[STEP, lane], work[ERROR, lane] < 1
    own[lane, STEPS] += 1
    own[lane, ALL_STEPS] += 1
    if now == work[STOP, lane] or (tracing and accepted and not own[lane, schedule.DECADE]):
        own[lane, ACTION] = DECIDE
    if own[lane, STEPS] > MAX_STEPS or own[lane, ALL_STEPS] > own[lane, BUDGET]:
        own[lane, STATUS], own[lane, ACTION] = layout.TOO_MANY_STEPS, DECIDE
    elif not now + 0.25 * step > now or step < 1e-200:
        own[lane, STATUS], own[lane, ACTION] = layout.STEP_VANISHED, DECIDE
    elif accepted and work[layout.STIFFNESS, lane] > 0 and work[STOP, lane] - now > 40 * step:
        own[lane, STRAINED] += 1
        if own[lane, STRAINED] == _STIFF_AFTER and not p.stage:
            own[lane, STATUS], own[lane, ACTION] = layout.NEEDS_STIFF, DECIDE


@helper
def _advance(
    work: Any, p: Program, own: Any, owners: Any, typical: Any, tolerance: float, tracing: bool
) -> None:
    for stiff in range(2 if p.stage else 1):
        wanted = False
        for lane in range(LANES):
            chosen = own[lane, ACTION] == ADVANCE and (own[lane, STRAINED] >= _STIFF_AFTER) == stiff
            work[MASK, lane] = chosen
            wanted |= chosen
        if wanted:
            choose_length(work)
            error = stiff_step(work, p) if stiff else explicit_step(work, p)
            judge(work, p, error, owners, typical, tolerance)
            for lane in range(LANES):
                if work[MASK, lane]:
                    _after_step(work, p, own, lane, tracing)


@kernel
def solve(
    p: Program,
    tables: Tables,
    plan: Schedule,
    room: Room,
    phi: Any,
    cells: Any,
    tolerance: float,
    status: Any,
    sums: Any,
    records: Records,
) -> None:
    """Run cell `cells[slot]` with the parameters `phi[slot]`, for each slot."""
    work, own, pending = room
    store(work, layout.START, plan.start)
    store(work, layout.WIDTH, plan.width)
    tracing = records.window[0] == records.window[0]
    waiting = 0
    for lane in range(LANES):
        own[lane, ACTION], own[lane, SLOT] = FINISH, -1

    while True:
        wanted, fresh = 0, 0
        for lane in range(LANES):
            action = own[lane, ACTION]
            while action == DECIDE:
                if own[lane, STATUS] != layout.SOLVED:
                    action = FINISH
                elif own[lane, schedule.DECADE]:
                    action = schedule.settle(work, p, own, lane, plan.span, tolerance)
                else:
                    action = schedule.decide(
                        work, p, own, lane, plan.what, plan.when, pending, records.window
                    )
            if action == FINISH:
                action = BEGIN
                if own[lane, SLOT] < 0 or not _must_repeat(work, p, own, lane):
                    if own[lane, SLOT] >= 0:
                        _deliver(
                            work, p, own, lane, tables.placement, status, sums, records.details
                        )
                    own[lane, SLOT], own[lane, ATTEMPT], own[lane, BUDGET] = waiting, 0, _NO_BUDGET
                    action = BEGIN if waiting < len(cells) else IDLE
                    waiting += 1
                if action == BEGIN:
                    _enter(work, p, own, lane, plan, phi, cells[own[lane, SLOT]])
            own[lane, ACTION] = action
            wanted |= action
            fresh |= own[lane, FRESH] if action == ADVANCE else 0
        if wanted == IDLE:
            return

        store(work, TIME, load(work, NOW))
        if wanted == ADVANCE:  # only once every lane is ready, so that steps are shared
            if fresh:
                _renew_rates(work, p, own)
            _advance(work, p, own, tables.owners, tables.typical, tolerance, tracing)
            continue
        if wanted & BEGIN:
            _mask(work, own, BEGIN)
            schedule.refresh(work, p, own, tables.repeats)
            call(work, p.start, 0, 0)
        if wanted & REFRESH:
            _mask(work, own, REFRESH)
            schedule.refresh(work, p, own, tables.repeats)
        if wanted & DOSE:
            call(work, p.dose, 0, 0)
        if wanted & JUMP:
            _mask(work, own, JUMP)
            _jump(work, p, own, tables.repeats)
        if wanted & OBSERVE:
            _mask(work, own, OBSERVE)
            for lane in range(LANES if p.rounds_doses else 0):
                schedule.offer_nearest_impulse(work, p, own, lane, pending)
            call(work, p.observe, 0, 0)
        for lane in range(LANES):
            action = own[lane, ACTION]
            if action == BEGIN:
                _set_floors(work, p, own, lane, tables.sizes)
            elif action == DOSE:
                schedule.queue_impulses(work, p, own, lane, tables.impulses, pending)
            elif action == OBSERVE and p.n_record:
                _record(work, p, own, lane, records.rows, records.offsets)
            if action != ADVANCE and action != IDLE:
                own[lane, ACTION] = DECIDE
