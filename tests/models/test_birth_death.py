import pytest

import popdyn
from popdyn.models import delayed_birth_death, delayed_feedback


def test_what_varies():
    assert delayed_birth_death().varying == ["lambda_b", "lambda_d", "t_r"]
    assert delayed_birth_death(varying="n").varying == ["n"]
    assert delayed_feedback(death_column="mu").varying == ["lambda_b", "t_r"]


def test_derived_quantities():
    cell = popdyn.simulate(delayed_feedback(varying=()), [1], 1, seed=1).iloc[0]
    names = ["mean_delay", "delay_variance", "total_delay", "lambda_b/R"]
    assert [cell[f"true_{name}"] for name in names] == pytest.approx([10, 20, 15, 0.6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"varying": ["lamda_b"]}, "lambda_b"),
        ({"varying": ["R"]}, "no parameter 'R'"),
        ({"counts": True, "offset": True}, "no background"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(popdyn.ModelError, match=message):
        delayed_birth_death(**arguments)
