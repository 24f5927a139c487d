import copy
import json
import pickle

import numpy as np
import pytest

from popdyn.errors import DataError, ModelError
from popdyn.messages import Message, Notice, Term, call, either, option, pack, unpack, with_terms

FLAT = Notice("undetermined", "k is flat.", f"Use {call('with_fixed', 'k')}.", ["k"])


def names(message):
    return [part.name for part in message.parts if isinstance(part, Term)]


def test_a_warning_is_a_string_to_users_programs():
    text = "k is flat. Use with_fixed(k=...)."
    assert [text] == [FLAT] and text in {FLAT} and "flat" in FLAT and FLAT.startswith("k is")
    assert "; ".join([FLAT]) == f"{FLAT}" == str(FLAT) == json.loads(json.dumps(FLAT)) == text
    assert repr([FLAT]) == repr([text])


def test_a_warning_has_a_kind_a_subject_and_a_remedy():
    assert (FLAT.kind, FLAT.subject) == ("undetermined", ("k",))
    assert (FLAT.finding, FLAT.remedy) == ("k is flat.", "Use with_fixed(k=...).")
    assert Notice("zero", "It is zero.", subject="sd").subject == ("sd",)
    assert Notice("zero", "It is zero.") == "It is zero."


def saved(warning):
    return unpack([str(warning)], json.loads(json.dumps(pack([warning]))))[0]


@pytest.mark.parametrize("carry", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy, saved])
def test_a_warning_keeps_its_fields(carry):
    again = carry(FLAT)
    assert again == FLAT and vars(again) == vars(FLAT)
    assert names(again) == names(again.remedy) == ["with_fixed"]
    assert names(carry(Message(f"Pass {option('time')}."))) == ["time"]


def test_the_text_of_a_saved_warning_stands_where_its_fields_are_absent_or_differ():
    assert unpack(["Old."], None) == unpack(["Old."], pack([FLAT])) == ["Old."]


def test_an_error_keeps_its_terms_from_a_worker_and_within_another():
    error = pickle.loads(pickle.dumps(DataError(f"\x1b: pass {option('id', 'a')}.")))
    assert error.args == (str(error),) == ("\\x1b: pass id='a'.",)
    assert names(str(ModelError(f"a.csv: {with_terms(error)}"))) == ["id"]


@pytest.mark.parametrize(
    ("term", "python"),
    [
        (option("min_frames", np.int64(5)), "min_frames=5"),
        (option("time_zero", np.float64(30)), "time_zero=30"),
        (option("value", np.str_("Ω {0}")), "value='Ω {0}'"),
        (option("max_draws", of="MBI"), "MBI(max_draws=)"),
        (call("with_spread", "lambda"), "with_spread(**{'lambda': None})"),
        (either("this", "that"), "this"),
    ],
)
def test_terms_read_as_python(term, python):
    assert Message(term) == python


@pytest.mark.parametrize("inside", ['["x"]', '["x]', '["x", 1, 2, 3]'])
def test_a_header_that_looks_like_a_term_stays_text(inside):
    header = f"\ufdd0{inside}\ufdd1"
    error = DataError(f"Choose from {header}, with {option('id')}.")
    assert str(error) == f"Choose from {header}, with id=." and names(str(error)) == ["id"]


def test_a_term_brings_no_control_character_into_an_error():
    assert str(DataError(either("\x1b[2J"))) == "\\x1b[2J"
