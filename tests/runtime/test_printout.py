from popdyn.messages import Notice, option
from popdyn.runtime.printout import Printout

SHOWN = Printout(
    headlines=["A fit", "AIC 3"],
    header=["", "estimate", "interval"],
    rows=[["k\n", "0.25", "0 to 1"], ["<b>", "12", ""]],
    text_columns=(0, 2),
    remarks=["A remark."],
    warnings=[Notice("late", "It is\x1b late.", f"Give {option('onset')}.")],
)


def test_text_is_aligned_after_it_is_escaped():
    assert SHOWN.text().splitlines() == [
        "A fit",
        "AIC 3",
        "",
        "      estimate   interval",
        "k\\n       0.25   0 to 1",
        "<b>         12",
        "",
        "A remark.",
        "",
        "Warning: It is\\x1b late. Give onset=.",
    ]


def test_text_keeps_the_options_that_its_warnings_name():
    assert SHOWN.text().worded(lambda term: term.name.upper()).endswith("Give ONSET.")


def test_one_long_name_does_not_push_the_other_rows_out():
    shown = Printout(rows=[["a", "1"], ["b" * 6, "2"]], text_columns=(0, 1))
    assert shown.text(gap=1, widest=3) == "a   1\nbbbbbb 2"


def test_html_holds_users_text_as_text():
    assert "&lt;b&gt;</td>" in SHOWN.html() and "Give onset=." in SHOWN.html()
    assert "<table>" not in Printout(headlines=["No table"]).html()
