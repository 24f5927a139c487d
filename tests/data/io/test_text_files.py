import numpy as np
import pytest

from popdyn import DataError, read_data

CLEAN = "id,time,value\na,0,1234.5\na,0.5,-2.25\nb,0,\nb,0.5,4\n"
EXPECTED = [("a", 0, 1234.5), ("a", 0.5, -2.25), ("b", 0, None), ("b", 0.5, 4)]
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",\n", ",.\n").replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": 'id,time,value\na,0,"1234,5"\na,"0,5","-2,25"\nb,0,\nb,"0,5",4\n',
    "thousands by comma": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands by point": SEMICOLONS.replace("1234", "1.234"),
    "thousands by space": SEMICOLONS.replace("1234", "1\u00a0234"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "case and padding": " ID , TIME , Value \n" + BODY.replace(",", " , "),
    "units": "Cell ID,Time (min),Value [a.u.]\n" + BODY,
    "row of units": f"{HEADER}\n,min,a.u.\n{BODY}",
    "titles": 'Run 4, day 2\n"Time:","12:03"\n\n' + CLEAN,
    "settings like headers": "Subject,mouse 3,Time,12:03\n\n" + CLEAN,
    "dashes for units": f"{HEADER}\n,-,-\n{BODY}",
    "titles saved by Excel": "Run 4,,\n,,\n" + CLEAN,
    "comments": "# made by a tracker, version 2\n" + CLEAN.replace("b,0,", "# next cell\nb,0,"),
    "commented header": "#" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after data only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "row numbers": ",id,time,value\n" + "".join(f"{i},{r}\n" for i, r in enumerate(BODY.split())),
    "headers repeated": CLEAN.replace("b,0,", f"{HEADER}\nb,0,"),
    "remark below": CLEAN + "\nExported on Monday\n",
    "total below": CLEAN + "Total,1,1236.25\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "spaces and decimal commas": SEMICOLONS.replace(";\n", ";NA\n").replace(";", " "),
    "spaces under a title": "Run 4, day 2\n" + CLEAN.replace(",\n", ",.\n").replace(",", "  "),
    "more remarks than rows": CLEAN + "\nNotes\n" + "imaged on Monday\n" * 6,
    "more titles than rows": "".join(f"Setting {i}\n" for i in range(6)) + SEMICOLONS,
    "a closing zero byte": CLEAN.replace("\n", "\r\n") + "\0",
    "a closing Ctrl-Z": CLEAN + "\x1a",
    "two carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "a comment with commas": CLEAN.replace("b,0,", "# see pages 3, 4, 5, 6 and 7\nb,0,"),
    "a comment under the headers": f"{HEADER}\n# first well, second dish, a, b\n{BODY}",
    "commas in headers": "id;Time, min;Value [a.u., raw]\n" + SEMICOLONS.split("\n", 1)[1],
    "R's write.table": '"id" "time" "value"\n"1" "a" 0 1234.5\n"2" "a" 0.5 -2.25\n'
    '"3" "b" 0 NA\n"4" "b" 0.5 4\n',
    "other column order": "value,id,time\n4,b,0.5\n-2.25,a,0.5\n,b,0\n1234.5,a,0\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, rows, form):
    data = read(FORMS[form])
    assert rows(data) == EXPECTED
    assert data.headers == ["id", "time", "value"]
    assert data.digest == read(CLEAN).digest


@pytest.mark.parametrize("form", ["titles", "row of units", "remark below", "total below"])
def test_what_is_skipped_is_noted(read, form):
    assert "Skipped" in " ".join(read(FORMS[form]).notes)


@pytest.mark.parametrize("word", ["NA", "n/a", "NaN", "null", "None", "#N/A", "#DIV/0!", ".", "-"])
@pytest.mark.parametrize("text", [CLEAN, SEMICOLONS])
def test_spellings_of_missing(read, rows, text, word):
    assert rows(read(text.replace(",\n", f",{word}\n").replace(";\n", f";{word}\n"))) == EXPECTED


@pytest.mark.parametrize("code", [-999, "n.d."])
def test_a_labs_own_code_for_missing(read, rows, code):
    assert rows(read(CLEAN.replace(",\n", f",{code}\n"), missing=code)) == EXPECTED


def test_none_is_a_category_among_words(read):
    data = read("id,time,value,drug\n1,0,1,None\n2,0,1,taxol\n3,0,1,NA\n")
    assert data.labels("drug").tolist() == ["None", "taxol", None]


def test_ids_stay_text(read):
    data = read("id,time,value\n007,0,1\n7,0,2\nNA,0,3\n1.10,0,4\n1.1,0,5\n1e3,0,6\n")
    assert sorted(data.ids) == ["007", "1.1", "1.10", "1e3", "7", "NA"]


def test_a_mark_that_nothing_explains_takes_an_option(read):
    for text in ("id;time;value\n1;0;1.234\n", "id\ttime\tvalue\n1\t0\t1,234\n"):
        with pytest.raises(DataError, match=r"row 2: 'value' is '1.234'.*decimal="):
            read(text)
        values = {read(text, decimal=mark).numbers("value")[0] for mark in ".,"}
        assert values == {1.234, 1234}


@pytest.mark.parametrize(("last", "first_value"), [("0,5;7", 1234), ("0.5;7", 1.234)])
def test_the_last_row_can_settle_the_decimal_mark(read, last, first_value):
    text = "id;time;value\n" + "".join(f"{i};0;1.234\n" for i in range(400)) + f"400;{last}\n"
    assert read(text).numbers("value")[0] == first_value


@pytest.mark.parametrize("header", ["Area (µm²)", "µ", "T (°C) ± ß", "Müller’s ratio"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_the_usual_encodings_need_no_option(read, encoding, header):
    data = read(f"id\ttime\t{header}\r\né\t0\t1\r\n".encode(encoding))
    assert (data.ids[0], data.headers[-1]) == ("é", header)
    assert any("encoding=" in note for note in data.notes) == (encoding != "utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_letter_far_down_settles_the_encoding(read, encoding):
    text = "id,time,value\n" + "".join(f"a,{i},1\n" for i in range(40_000)) + "µ,0,1\n"
    assert read(text.encode(encoding)).ids.tolist() == ["a", "µ"]


def test_another_encoding_takes_an_option(read):
    content = "id,time,value\n細胞,0,1\n".encode("shift_jis")
    assert read(content, encoding="shift_jis").ids[0] == "細胞"
    with pytest.raises(DataError, match="not utf-8 text"):
        read(content, encoding="utf-8")
    with pytest.raises(DataError, match="is unknown"):
        read(content, encoding="klingon")


def test_rows_are_numbered_as_in_a_spreadsheet(read):
    data = read('Title\n\nid,time,value,note\n2,0,1,"two\nlines"\n\n1,0,1,x\n')
    assert [data.where(i) for i in (0, 1)] == ["cells.csv, row 6", "cells.csv, row 4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN + "b,1,high\n", "row 6: 'value' is 'high', which is text"),
        (SEMICOLONS + "b;1;high\n", "row 6: 'value' is 'high'"),
        (SEMICOLONS + "b;1;2.5\n", "decimal mark differs"),
        (CLEAN + "b,1,-Inf\n", "row 6: 'value' is infinite"),
        (CLEAN + "b,1,1e999\n", "row 6: 'value' is infinite"),
        (CLEAN + "b,,3\n", "row 6: 'time' is missing"),
        (CLEAN + ",1,3\n", "row 6: 'id' is empty"),
        (CLEAN + "b,1,3,5\n", "row 6 has more entries"),
        (CLEAN + "b,1,3\n" * 400 + "b,1,3,5\n", "row 406 has more entries"),
        ("id,time,value\na,0,3,5\na,1,2,5\n", "row 2 has more entries"),
        (CLEAN + '"b,1,3\nb,2,4\n', "row 6: a quotation mark"),
        (CLEAN + "b,1,3\0\n", "zero bytes"),
        (CLEAN + "b,1,3\0\0\0", "zero bytes"),
        ("id,time,x,x\n1,0,1,2\n", "more than one column headed 'x'"),
        ("1,0,5\n1,1,6\n", "header_row=0"),
    ],
    ids=lambda text: text[-20:].replace("\0", ""),
)
def test_bad_files_are_refused_with_their_place(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_a_file_without_headers(read, rows):
    assert rows(read(BODY, header_row=0, id="1", time="2", value="3")) == EXPECTED


@pytest.mark.parametrize("stem", ["", "well_B2_cell_", "é" * 3, "x" * 40])
@pytest.mark.parametrize("digits", [6, 14, 15, 16, 23, 24, 31, 32])
def test_long_ids_far_down_the_file_stay_apart(read, short_sample, stem, digits):
    ids = [f"{stem}{i}" for i in (*range(40), 10**digits, 10**digits + 1)]
    assert read("id,time,value\n" + "".join(f"{i},0,1\n" for i in ids)).ids.tolist() == ids


def test_a_separator_after_quoted_rows_does_not_shift_the_headers(read, rows):
    assert rows(read('id,time,value\n"1",0,5,\n"2",1,6,\n')) == [("1", 0, 5), ("2", 1, 6)]


def test_text_named_like_a_workbook(tmp_path, rows):
    (tmp_path / "Results.xls").write_text(FORMS["tabs"])
    assert rows(read_data(tmp_path / "Results.xls")) == EXPECTED


def test_a_zeiss_export(shared):
    path = shared("data/raw/200120FRAPSnf1Well5Position1.txt")
    data = read_data(path, time="Time [s]", value="Intensity Region 1 ChS1")
    written = np.loadtxt(path, skiprows=1, max_rows=60)
    assert data.ids.tolist() == [path.stem]
    np.testing.assert_array_equal([data.times, data.numbers("value")], written[:, 1:3].T)


def test_an_empty_entry_between_spaces_moves_no_other(read):
    with pytest.raises(DataError, match="row 3 has fewer entries"):
        read("time a b c\n0 5 7 1\n5 6  2\n10 7 9 3\n")
