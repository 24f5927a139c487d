import pytest

from popdyn import DataError


@pytest.mark.parametrize(
    ("text", "ids", "count"),
    [
        ("ID,TIME,AMT,DV\n1,0,5,.\n#1,1,0,9\n1,2,0,3\n", ["1"], 2),
        ("ID,TIME,AMT,DV\n#2,0,5,.\n#2,1,0,9\n1,0,5,.\n1,2,0,3\n", ["1"], 2),
        ("ID,TIME,AMT,DV\n1,0,5,.\n#late, see p. 3, 4, 5, 6\n1,2,0,3\n", ["1"], 2),
        ("ID,TIME,AMT,DV\n#1,0,5,.\n#1,2,0,3\n", ["#1"], 2),
        ("id,time,value\na,0,5\n#a,1,9\n#refocused\na,2,3\n", ["a"], 2),
        ("id,time,value\n#1,0,5\n# refocused, twice\n#1,1,9\n#2,0,3\n", ["#1", "#2"], 3),
        ("id,time,value\n#1,0,5\nwild,0,3\n", ["#1", "wild"], 2),
        ("time,#1,#2\n0,5,6\n#1,9,9\n2,3,4\n", ["#1", "#2"], 4),
        ("id,0,5\n#1,5,6\n#2,3,4\n", ["#1", "#2"], 4),
    ],
)
def test_comments_are_told_from_ids(read, text, ids, count):
    data = read(text)
    assert (data.ids.tolist(), len(data.times)) == (ids, count)


def test_a_marked_id_among_like_ids_is_asked_about(read):
    text = "id,time,value\nc1,0,5\n#c2,0,9\n"
    with pytest.raises(DataError, match=r"row 3.*comments=True"):
        read(text)
    assert read(text, comments=True).ids.tolist() == ["c1"]
    assert "Skipped 1 row" in read(text, comments=True).summary()
    assert read(text, comments=False).ids.tolist() == ["#c2", "c1"]
