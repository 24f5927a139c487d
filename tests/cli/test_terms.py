import pytest

from popdyn.cli.terms import in_options
from popdyn.messages import Message, as_given, call, either, model_option, option


@pytest.mark.parametrize(
    ("term", "python", "shell"),
    [
        (option("frame_interval"), "frame_interval=", "--frame-interval"),
        (option("frame_interval", 1), "frame_interval=1", "--frame-interval 1"),
        (option("time_zero", 30.0), "time_zero=30", "--time-zero 30"),
        (option("value", "Mean GFP"), "value='Mean GFP'", "--value 'Mean GFP'"),
        (option("decimal", ","), "decimal=','", "--decimal ,"),
        (option("starts", 10, of="FOCE"), "FOCE(starts=10)", "--starts 10"),
        (option("outlier_fold", 15, of="STS"), "STS(outlier_fold=15)", "--outlier-fold 15"),
        (option("omega", "diagonal"), "omega='diagonal'", "--omega diagonal"),
        (option("drop", ["II"]), "drop=['II']", "--drop II"),
        (
            option("exclude", ["a 1", "b'"]),
            "exclude=['a 1', \"b'\"]",
            "--exclude 'a 1' --exclude 'b'\"'\"''",
        ),
        (option("check_cells", False), "check_cells=False", "--no-check-cells"),
        (option("comments", True), "comments=True", "--comments"),
        (
            option("background", {"gfp": "gfp bg"}),
            "background={'gfp': 'gfp bg'}",
            "--background 'gfp=gfp bg'",
        ),
        (option("drop", ["\x1b"]), "drop=['\\x1b']", "--drop '\\x1b'"),
        (as_given("min_frames", 2.0), "min_frames=2.0", "--min-frames 2.0"),
        (model_option("background", True), "background=True", "--option background"),
        (model_option("noise", "combined"), "noise='combined'", "--option noise=combined"),
        (model_option("death_column"), "death_column=", "--option death_column=COLUMN"),
        (call("with_fixed"), "with_fixed", "--fix NAME=VALUE"),
        (call("with_fixed", "d"), "with_fixed(d=...)", "--fix d=VALUE"),
        (call("with_spread", "k"), "with_spread(k=None)", "--shared k"),
        (call("with_blocks", "diagonal"), "with_blocks('diagonal')", "--omega diagonal"),
        (call("popdyn.profile"), "popdyn.profile", "`popdyn profile`"),
        (either("Use counts=False", "Leave it out"), "Use counts=False", "Leave it out"),
        (either("; see popdyn.identifiability"), "; see popdyn.identifiability", ""),
    ],
)
def test_each_reader_has_its_own_words(term, python, shell):
    message = Message(f"Try {term}.")
    assert (message, in_options(message)) == (f"Try {python}.", f"Try {shell}.")


@pytest.mark.parametrize(
    "text", ["cell 'id=3' has", "runs/time=5.csv, row 2", "no column id= or with_fixed", "{0} {"]
)
def test_users_text_is_left(text):
    assert in_options(Message(f"{text}: pass {option('id')}.")) == f"{text}: pass --id."
