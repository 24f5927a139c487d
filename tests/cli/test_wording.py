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
        ("with exclude=['a 1', \"b'\"].", "with --exclude 'a 1' --exclude 'b'\"'\"''."),
        ("or pass drop=['II']", "or pass --drop II"),
        ("rank. Give k by='Field no'.", "rank. Add --by 'k=Field no'."),
        ("Give each cell one, and give k by='fov'.", "Give each cell one, and add --by k=fov."),
        ("with with_blocks('diagonal'), or", "with --omega diagonal, or"),
        ("pass check_cells=False if", "pass --no-check-cells if"),
        ("as in background={'gfp': 'gfp bg'}.", "as in --background 'gfp=gfp bg'."),
        ("Give background=True.", "Give --option background."),
        ("Use counts=False.", "Leave out --option counts."),
        ("give that time as onset=.", "give that time as --onset."),
        (
            "Fix one with with_fixed, or simplify; popdyn.identifiability shows which trade off.",
            "Fix one with --fix NAME=VALUE, or simplify.",
        ),
        (
            "by with_priors(d=...), with_fixed(d=...) or death_column=.",
            "by --fix d=VALUE or --option death_column=COLUMN.",
        ),
    ],
)
def test_remedies_become_options(python, shell):
    assert in_options(python) == shell


@pytest.mark.parametrize(
    "text", ["cell 'id=3' has", "runs/time=5.csv, row 2", "time=5.csv, row 2", "correlation_time="]
)
def test_other_text_is_left(text):
    assert in_options(text) == text
