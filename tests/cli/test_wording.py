import pytest

from popdyn.cli.wording import in_options


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        (
            "Pass frame_interval=, or frame_interval=1.",
            "Pass --frame-interval, or --frame-interval 1.",
        ),
        ("as in value='Mean GFP'.", "as in --value 'Mean GFP'."),
        ("Say which: decimal='.' or decimal=','.", "Say which: --decimal . or --decimal ,."),
        ("Try FOCE(starts=10) or omega='diagonal'.", "Try --starts 10 or --omega diagonal."),
        ("use STS(outlier_fold=15)", "use --outlier-fold 15"),
        ("give the ready model offset=True,", "give the ready model --option offset,"),
        ("use with_spread(k=None).", "use --shared k."),
    ],
)
def test_remedies_become_options(python, shell):
    assert in_options(python) == shell


@pytest.mark.parametrize(
    "text", ["cell 'id=3' has", "runs/time=5.csv, row 2", "time=5.csv, row 2", "correlation_time="]
)
def test_other_text_is_left(text):
    assert in_options(text) == text
