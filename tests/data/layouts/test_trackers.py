import pytest

from popdyn import DataError

HEADERS = "ImageNumber,ObjectNumber,Metadata_{},TrackObjects_Label_50,Intensity\n"
EXPECTED = [("A/1", 5, 5), ("A/1", 10, 6), ("B/1", 5, 50), ("B/1", 10, 60)]


@pytest.mark.parametrize("place", ["Well", "Drug"])
@pytest.mark.parametrize("images", [(1, 2, 3, 4), (1, 3, 2, 4)], ids=["end to end", "in turn"])
def test_cellprofiler_wells_count_from_their_own_first_image(read, rows, place, images):
    body = "{},1,A,1,5\n{},1,A,1,6\n{},1,B,1,50\n{},1,B,1,60\n".format(*images)
    text, options = HEADERS.format(place) + body, {"value": "Intensity", "frame_interval": 5}
    with pytest.raises(DataError, match=rf"id=\['Metadata_{place}', 'TrackObjects_Label_50'\]"):
        read(text, id="TrackObjects_Label", **options)
    data = read(text, id=[f"Metadata_{place}", "TrackObjects_Label"], **options)
    assert rows(data) == EXPECTED
    assert "counts from its own first" in " ".join(data.notes)


def test_a_cell_that_appears_later_in_its_well_starts_later(read):
    text = HEADERS.format("Well") + "1,1,A,1,5\n2,1,A,1,6\n3,1,B,2,5\n4,1,B,2,6\n4,2,B,3,7\n"
    assert read(text, frame_interval=1, time_zero="first").times.tolist() == [0, 1, 0, 1, 1]


@pytest.mark.parametrize(
    ("header", "code"),
    [
        *(("trackId", code) for code in ("-1", "", "None", "NaN", "-1.0")),
        *(("cell", code) for code in ("-1", "None")),
    ],
)
def test_spots_in_no_track_are_skipped(read, rows, header, code):
    data = read(f"{header},time,value\n0,0,5\n{code},0,90\n{code},0,80\n0,1,6\n2,1,7\n")
    assert rows(data) == [("0", 0, 5), ("0", 1, 6), ("2", 1, 7)]
    assert "Skipped 2 rows" in " ".join(data.notes)


@pytest.mark.parametrize("name", ["-1", "Background", "Schnitt"])
def test_an_id_that_may_be_no_cell(read, name):
    text = f"cell,time,value\n1,0,5\n1,1,6\n1,2,7\n2,0,5\n2,1,6\n2,2,7\n{name},1,6\n"
    with pytest.raises(DataError, match=rf"row 8.*exclude=\['{name}'\]"):
        read(text)
    assert read(text, exclude=[name]).ids.tolist() == ["1", "2"]
    assert len(read(text, check_cells=False).ids) == 3


@pytest.mark.parametrize("name", ["Mean", "Average GFP"])
def test_a_time_course_of_means_is_asked_about(read, name):
    with pytest.raises(DataError, match=rf"exclude=\['{name}'\]"):
        read(f"id,time,value\na,0,5\na,5,6\nb,0,7\nb,5,10\n{name},0,6\n{name},5,8\n")


def test_na_among_lettered_tracks_is_a_track(read):
    assert read("track,time,value\nNA,0,5\nNB,0,5\n").ids.tolist() == ["NA", "NB"]


def test_movies_that_only_a_file_name_tells_apart(read):
    text = "ImageNumber,FileName_GFP,TrackObjects_Label,GFP\n"
    text += "1,a.tif,1,5\n2,a.tif,1,6\n3,b.tif,1,5\n4,b.tif,1,7\n"
    with pytest.raises(DataError, match=r"id=\['FileName_GFP', 'TrackObjects_Label'\]"):
        read(text, value="GFP", frame_interval=5)
    data = read(text, id=["FileName_GFP", "TrackObjects_Label"], value="GFP", frame_interval=5)
    assert data.times.tolist() == [5, 10, 5, 10]
