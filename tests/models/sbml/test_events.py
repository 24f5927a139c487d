"""Whether and when an event fires, against the standard's rules followed on a grid of times."""

import itertools
import operator

import numpy as np
import pytest

import popdyn

pytest.importorskip("libsbml")
from sbml_files import math, write_sbml

COMPARE = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
COMPARE["=="] = operator.eq
GRID, SAMPLES = np.arange(0, 4, 1 / 16), np.arange(0.25, 4, 0.5)


def firing_time(terms, delay, persistent, initial):
    true = np.all([COMPARE[sign](GRID, at) for sign, at in terms], axis=0)
    for time in GRID[true & ~np.r_[initial, true[:-1]]]:
        if persistent or true[(time <= GRID) & (time + delay >= GRID)].all():
            return time + delay
    return np.inf


@pytest.mark.parametrize("persistent", [True, False])
def test_windows_delays_and_initial_values(persistent, tmp_path):
    begins = [(">=", 0), (">=", 0.5), (">", 0.5), ("==", 0.5), (">", -1)]
    ends = [[], [("<=", 0.5)], [("<=", 1)], [("<", 3)]]
    cases = list(itertools.product(begins, ends, [0, 1], [True, False]))

    def options(model):
        for event, (_, _, delay, initial) in zip(model.getListOfEvents(), cases, strict=True):
            event.getTrigger().setPersistent(persistent)
            event.getTrigger().setInitialValue(initial)
            math(event.createDelay(), str(delay))

    triggers = [" && ".join(f"time {s} {at}" for s, at in [a, *b]) for a, b, *_ in cases]
    path = write_sbml(
        tmp_path / "events.xml",
        parameters={f"x{k}": 0.0 for k in range(len(cases))},
        events=[(trigger, {f"x{k}": "1"}) for k, trigger in enumerate(triggers)],
        edit=options,
    )
    model = popdyn.read_sbml(path)
    for k, (begin, end, delay, initial) in enumerate(cases):
        found = np.inf
        for event in (each for each in model.events if each.states == (model[f"x{k}"],)):
            found = float(event.at) if event.values[0] == 1 else np.inf
        expected = firing_time([begin, *end], delay, persistent, initial)
        assert list(found < SAMPLES) == list(expected < SAMPLES), (triggers[k], delay, initial)


@pytest.mark.parametrize(("until", "last"), [(1.0, 0), (2.0, 5)])
def test_an_event_is_cancelled_if_its_trigger_ends_during_its_delay(until, last, tmp_path):
    def fleeting(model):
        model.getEvent(0).getTrigger().setPersistent(False)
        math(model.getEvent(0).createDelay(), "1")

    events = [("time >= 0.5 && time <= until", {"x": "5"})]
    parameters = {"x": 0.0, "until": until}
    path = write_sbml(tmp_path / "m.xml", parameters=parameters, events=events, edit=fleeting)
    model = popdyn.read_sbml(path)
    model.observe("value", model["x"], sd=1e-9)
    values = popdyn.simulate(model, [1.2, 3], 1, seed=1).value
    np.testing.assert_allclose(values, [0, last], atol=1e-6)


def test_times_that_differ_only_by_rounding_are_one_time(tmp_path):
    events = [("time >= a + b", {"x": "1"}), ("time >= 0.3", {"x": "2"})]
    path = write_sbml(tmp_path / "m.xml", parameters={"x": 0.0, "a": 0.1, "b": 0.2}, events=events)
    with pytest.raises(popdyn.ModelError, match="order matters"):
        popdyn.read_sbml(path)


def test_libsbml_never_sees_the_path(tmp_path, monkeypatch):
    plain = write_sbml(tmp_path / "m.xml", parameters={"k": 2.0}, edit=lambda m: m.setName("µ"))
    (tmp_path / "Müller").mkdir()
    path = tmp_path / "Müller" / "m.xml"
    path.write_bytes(b"\xef\xbb\xbf" + plain.read_bytes())
    monkeypatch.delattr("libsbml.readSBMLFromFile")
    assert popdyn.read_sbml(path).parameter_named("k").value == 2
