import numpy as np
import pytest

from popdyn import FOCE, DataError, Model

HEADER = "ID,TIME,AMT,DV\n"


def block(subject, times=(1, 2, 4), dose=True):
    samples = "".join(f"{subject},{t},0,{100 * np.exp(-0.2 * t) + (-1) ** t / 10}\n" for t in times)
    return f"{subject},0,100,.\n" * dose + samples


def test_an_id_that_comes_back_with_its_time_is_another_subject(read):
    data = read(HEADER + block(1) + block(2) + block(1))
    assert data.ids.tolist() == ["1", "1 (2)", "2"]
    assert "1 further subject" in data.summary()
    m = Model("decay")
    x = m.state("x", 0)
    m.ode(x, -m.parameter("k", 0.3) * x)
    m.dose(x, "AMT")
    m.observe("DV", x, sd=m.parameter("sd", 1))
    assert FOCE().fit(m, data).estimates.loc["k", "estimate"] == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize(
    "rows",
    [
        block(1) + block(2) + block(1, (6, 8), dose=False),
        "1,0,100,.\n1,3,100,.\n2,0,100,.\n" + block(1, dose=False) + block(2, dose=False),
    ],
)
def test_later_times_and_a_list_of_doses_are_the_same_subject(read, rows):
    assert read(HEADER + rows).ids.tolist() == ["1", "2"]


def test_another_output_is_the_same_subject(read):
    rows = "".join(f"{i},{t},5,{name}\n" for name in "ab" for i in (1, 2) for t in (0, 1))
    assert read("ID,TIME,DV,DVID\n" + rows).ids.tolist() == ["1", "2"]


@pytest.mark.parametrize("rows", [block(1) * 2, block(1) + block(2) + block(1, dose=False)])
def test_a_doubtful_return_is_asked_about(read, rows):
    with pytest.raises(DataError, match="time of '1' starts again"):
        read(HEADER + rows)
    assert "1 (2)" not in read(HEADER + rows, check_cells=False).ids
