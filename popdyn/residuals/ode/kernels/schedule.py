"""What each lane does next: the part of a solve that differs from cell to cell, in scalar code."""

from typing import Any, NamedTuple

import numpy as np

from popdyn.codegen.compiling import helper, inlined
from popdyn.codegen.lanes import LANES, call
from popdyn.residuals.ode.codegen.layout import (
    BAD_DOSE,
    COVARIATE_ROW,
    DOSE_ROW,
    EARLY_EVENT,
    EVENT,
    INDEX,
    MASK,
    NEXT_SWITCH,
    NO_STEADY_STATE,
    NOT_FINITE,
    NOW,
    REPEATING,
    SAVED,
    SETTLING,
    SIGN,
    START,
    STEP,
    STEPS,
    STOP,
    VALUE,
    WIDTH,
    Program,
    rounding,
)

# What a lane asks for.
REFRESH, DOSE, JUMP, SHIFT_BACK, OBSERVE, ADVANCE, FINISH, DECIDE = range(8)

# The whole numbers that a lane keeps.
(
    SLOT,  # its row of phi
    ATTEMPT,
    STATUS,  # this and the rest start each attempt at zero
    CURSOR,  # its next row of the schedule
    LAST,
    HEAD,  # its next impulse; those up to TAIL are pending
    TAIL,
    SWITCH,  # its next switch
    DECADE,  # of the search for a steady state, or 0
    RESTING,
    RECORDED,
    OWES_POINT,
    SHIFTED,  # 1 just after a jump, 2 while it lingers, and 0 once it has shifted back
    N_FIELDS,
) = range(14)

_LONGEST_SETTLING = 14  # decades of the experiment's length
# Of WIDTH. Longer would be felt by a rate that depends on time; shorter loses digits to the shift.
_LINGERING = 0.01


class Schedule(NamedTuple):
    """Cell i does rows `starts[i]` up to `starts[i + 1]`, in order."""

    starts: Any
    what: Any  # each row's kind, and its output, constant or dose
    when: Any  # each row's time and value
    constants: Any  # each cell's, at the start
    start: float
    span: float
    width: float


_rounding = inlined(rounding)


@inlined
def _tie(work: Any, lane: int, time: float) -> float:
    return _rounding(abs(time), abs(time - work[START, lane]), work[WIDTH, lane])


@inlined
def decide(
    work: Any, p: Program, own: Any, lane: int, what: Any, when: Any, pending: Any, window: Any
) -> int:
    """Move a lane to whatever comes next in its cell, and say which call that needs.

    `window` is the span of a curve, which is recorded at every step; it is NaN otherwise.
    """
    now, cursor, tracing = work[NOW, lane], own[lane, CURSOR], window[0] == window[0]
    if not tracing and cursor == own[lane, LAST]:
        return FINISH
    row, head = np.uint64(cursor), own[lane, HEAD]
    row_time = when[row, 0] if cursor < own[lane, LAST] else np.inf
    dose_time = pending[lane, head, 1] if head < own[lane, TAIL] else np.inf
    stop = min(row_time, dose_time, work[NEXT_SWITCH, lane])
    # A dose or a switch that ties with a row happens at the row's time, and before the row.
    tied = stop + _tie(work, lane, stop)
    stop = row_time if row_time <= tied else stop
    if own[lane, SHIFTED]:
        work[STOP, lane] = min(stop, now + _LINGERING * work[WIDTH, lane])
        own[lane, SHIFTED] = 2 if own[lane, SHIFTED] == 1 and work[STOP, lane] > now else 0
        return ADVANCE if own[lane, SHIFTED] else SHIFT_BACK
    if tracing:
        if own[lane, OWES_POINT] and now >= window[0]:
            own[lane, OWES_POINT] = 0
            return OBSERVE
        if now >= window[1]:
            return FINISH
        own[lane, OWES_POINT] = 1
        edge = window[0] if now < window[0] else window[1]
        stop = edge if edge <= tied else stop
        if (
            not p.autonomous and now >= window[0]
        ):  # a polynomial allows too long a step to interpolate
            work[STEP, lane] = min(work[STEP, lane], (window[1] - window[0]) / 32)
    if stop > now:
        if p.n_equations and not own[lane, RESTING]:
            work[STOP, lane] = stop
            return ADVANCE
        now = work[NOW, lane] = stop
        if tracing:
            return DECIDE

    if work[NEXT_SWITCH, lane] <= tied:
        work[INDEX, lane] = p.n_states + own[lane, SWITCH]
        for c in range(p.jet):
            work[p.event + c, lane] = work[p.switch_times + own[lane, SWITCH] * p.jet + c, lane]
        return JUMP
    if dose_time <= tied:
        work[INDEX, lane] = pending[lane, head, 0]
        for c in range(2 * p.jet):
            work[p.event + c, lane] = pending[lane, head, 1 + c]
        own[lane, HEAD] += 1
        return JUMP
    own[lane, CURSOR], work[STEPS, lane] = cursor + 1, 0
    if what[row, 0] == COVARIATE_ROW:
        work[p.constants + what[row, 1], lane] = when[row, 1]
        more = cursor + 1 < own[lane, LAST] and what[cursor + 1, 0] == COVARIATE_ROW
        return DECIDE if more and when[cursor + 1, 0] == now else REFRESH
    work[INDEX, lane], work[VALUE, lane] = what[row, 1], when[row, 1]
    return DOSE if what[row, 0] == DOSE_ROW else OBSERVE


@helper
def settle(work: Any, p: Program, own: Any, lane: int, span: float, tolerance: float) -> int:
    """Run on for ten times as long, until that no longer changes the states."""
    saved, decade = p.stages + SAVED * p.n_equations, own[lane, DECADE]
    still = decade > 2
    for i in range(p.n_states):
        value = work[p.state + i, lane]
        allowed = tolerance * (abs(value) + work[p.floor + i, lane])
        still = still and abs(value - work[saved + i, lane]) <= allowed
        work[saved + i, lane] = value
    if still:
        for i in range(p.n_states):
            work[p.peak + i, lane] = abs(work[p.state + i, lane])
        work[NOW, lane], work[SETTLING, lane], work[STEP, lane] = work[START, lane], 0.0, span
        own[lane, DECADE] = 0
        return REFRESH
    if decade > _LONGEST_SETTLING:
        own[lane, STATUS] = NO_STEADY_STATE
        return FINISH
    own[lane, DECADE] += 1
    elapsed = work[NOW, lane] - work[START, lane]
    work[STOP, lane] = work[START, lane] + max(10 * elapsed, span)
    return ADVANCE


@helper
def refresh(work: Any, p: Program, own: Any, kinds: Any) -> None:
    """Recompute the constants, and bring the masked lanes' flags in line with their times.

    One switch's time can depend on another's flag, as a pulse's end does on its number.
    """
    for _ in range(p.n_switches + 2):
        call(work, p.setup, 0, 0)
        changed = False
        for lane in range(LANES):
            if work[MASK, lane] == 0:
                continue
            now, soonest = work[NOW, lane], np.inf
            for k in range(p.n_switches):
                time = work[p.switch_times + k * p.jet, lane]
                if time != time:
                    own[lane, STATUS] = NOT_FINITE
                elif kinds[k] == REPEATING or work[p.flags + k, lane] == 0:
                    if time < now - 2 * _tie(work, lane, now):
                        work[p.flags + k, lane] += 1
                        changed = True
                        if kinds[k] == EVENT:
                            own[lane, STATUS] = EARLY_EVENT
                    elif time + _tie(work, lane, time) < soonest:
                        soonest, own[lane, SWITCH] = time, k
                elif time > now + 2 * _tie(work, lane, now):
                    work[p.flags + k, lane] = 0
                    changed = True
            work[NEXT_SWITCH, lane] = soonest
        if not changed:
            break


@inlined
def queue_impulses(work: Any, p: Program, own: Any, lane: int, impulses: Any, pending: Any) -> None:
    """File a dose's impulses by time: each is its state, two jets, and whether it moves."""
    width = 2 * p.jet
    for k in range(p.n_impulses):
        if impulses[k, 0] != work[INDEX, lane]:
            continue
        first = p.impulses + k * width
        if not work[first, lane] >= 0:
            own[lane, STATUS] = BAD_DOSE
            return
        time, at = work[NOW, lane] + work[first, lane], own[lane, TAIL]
        while at > own[lane, HEAD] and pending[lane, at - 1, 1] > time:
            for c in range(width + 2):
                pending[lane, at, c] = pending[lane, at - 1, c]
            at -= 1
        for c in range(width):
            pending[lane, at, 1 + c] = work[first + c, lane]
        pending[lane, at, 0], pending[lane, at, 1] = impulses[k, 1], time
        pending[lane, at, width + 1] = impulses[k, 2]
        own[lane, TAIL] += 1


@helper
def offer_nearest_impulse(work: Any, p: Program, own: Any, lane: int, pending: Any) -> None:
    """Put in the event's rows an estimated impulse within WIDTH of now, for its corner."""
    now, width = work[NOW, lane], work[WIDTH, lane]
    work[p.event, lane] = np.inf
    at = own[lane, HEAD]
    while at > 0 and pending[lane, at - 1, 1] > now - width:
        at -= 1
    while at < own[lane, TAIL] and pending[lane, at, 1] < now + width:
        if pending[lane, at, 2 * p.jet + 1] and pending[lane, at, 1 + p.jet] != 0:
            work[SIGN, lane] = pending[lane, at, 0]  # INDEX is taken by the output
            for c in range(2 * p.jet):
                work[p.event + c, lane] = pending[lane, at, 1 + c]
        at += 1
