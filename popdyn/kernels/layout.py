"""What the solver and a model's generated functions agree on: the rows of their workspace."""

from typing import NamedTuple

# The first rows. The solver sets these for generated functions to read...
(
    ZERO,
    TIME,
    MASK,  # 1 in the lanes that a call is for; the others keep their values
    SETTLING,  # 1 while a steady state is sought, with time held at START
    START,
    WIDTH,  # within which the corner at an estimated switch is rounded
    VALUE,  # an observed value, or the amount of a dose
    INDEX,  # which output is observed, or what a jump changes
    SIGN,  # whether to move to a switch (+1) or back from it (-1)
    TAKEN,  # the length of the step being tried
    DRIFT,  # a Rosenbrock stage's weight on the rates' derivative in time
    # ...and keeps these for itself.
    NOW,
    STOP,
    STEP,
    LATER,
    ERROR,
    STIFFNESS,
    NEXT_SWITCH,
    STEPS,  # since the last row of the schedule
    ALL_STEPS,
    BUDGET,  # for ALL_STEPS
    STRAINED,  # how many explicit steps were held back by stability
    N_HEADER_ROWS,
) = range(23)

# Copies of the state: its rates, eight stages, and three more for a step to work in.
RATE, TRIAL, SPARE, SAVED, N_STAGES = 0, 9, 10, 11, 12
ROSENBROCK_GAMMA = 0.21193756319429014

# What a row of a cell's schedule does.
OBSERVE_ROW, COVARIATE_ROW, DOSE_ROW = range(3)

# How a solve ends.
SOLVED, NOT_FINITE, STEP_VANISHED, TOO_MANY_STEPS, NO_STEADY_STATE, BAD_DOSE = range(6)
NEEDS_STIFF, NEEDS_ROOM = 6, 7  # the caller mends these two and tries again


class Program(NamedTuple):
    """A compiled model. A jet is a value followed by its derivatives, in `jet` rows."""

    # The addresses of its functions; 0 for one that it has no use for.
    setup: int  # whatever depends on parameters, constants and flags alone; switch times
    start: int  # initial states; clears the sums
    rates: int
    observe: int  # adds to the sums, and fills the record
    dose: int  # the delay and amount of each impulse
    jump: int  # applies an impulse or an event
    shift: int  # carries sensitivities across a time that depends on the parameters
    leap: int  # takes a step of any length exactly, where the equations allow that
    stage: int  # solves one Rosenbrock stage
    # Sizes.
    jet: int
    n_states: int
    n_equations: int  # the states, their first derivatives, and their second
    first_second_order: int  # the equation at which those begin
    n_switches: int
    n_impulses: int
    n_record: int
    # The first row of each region.
    phi: int
    constants: int
    flags: int  # how often each switch has been passed
    switch_times: int  # a jet each
    impulses: int  # two jets each
    event: int  # the jets of the time and amount of one jump
    state: int
    stages: int
    floor: int  # for each state, a size below which errors count as absolute
    peak: int
    scale: int
    record: int
    # Properties.
    steady: int
    autonomous: int
    rounds_doses: int
    lingers: int  # whether to go on a little after a jump before shifting back
