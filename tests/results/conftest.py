import io
import json
import zipfile

import numpy as np
import pytest
import saved_fits


@pytest.fixture(scope="session")
def fit():
    return saved_fits.frozen("odd_names_foce")


@pytest.fixture(scope="session")
def unzipped():
    """A frozen file's document and arrays, read as the manual says and without popdyn."""

    def read(name):
        with zipfile.ZipFile(saved_fits.FOLDER / "version1" / f"{name}.popdyn") as archive:
            document = json.loads(archive.read("fit.json"))
            members = [each for each in archive.namelist() if each.endswith(".npy")]
            return document, {x[:-4]: np.load(io.BytesIO(archive.read(x))) for x in members}

    return read


@pytest.fixture
def zipped(tmp_path):
    """Write a document and arrays, or the bytes that stand for them, as fit.popdyn."""

    def write(document, arrays):
        with zipfile.ZipFile(
            tmp_path / "fit.popdyn", "w", zipfile.ZIP_DEFLATED, True, 1
        ) as archive:
            text = document if isinstance(document, bytes) else json.dumps(document)
            archive.writestr("fit.json", text)
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    member.write(array) if isinstance(array, bytes) else np.save(member, array)
        return tmp_path / "fit.popdyn"

    return write
