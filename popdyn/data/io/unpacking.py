"""A file's bytes, decompressed if they are compressed."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any

from popdyn.data import limits
from popdyn.errors import DataError, some


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = [
        member
        for member in bounded_members(archive)
        if not member.is_dir() and not is_hidden(PurePosixPath(member.filename).name)
    ]
    if len(members) != 1:
        names = some(repr(member.filename) for member in members) or "nothing"
        raise zipfile.BadZipFile(f"it holds {names}, where one table is expected")
    return archive.open(members[0])


OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError)


def read_bytes(path: Path, name: str) -> bytes:
    limits.check(name, path.stat().st_size, limits.FILE_BYTES, "bytes")
    with path.open("rb") as file:
        if path.suffix.lower() not in OPENERS:
            return file.read()
        pieces: list[bytes] = []
        try:
            with OPENERS[path.suffix.lower()](file) as stream:
                size = 0
                while piece := stream.read(1 << 20):
                    size += len(piece)
                    limits.check(name, size, limits.UNPACKED_BYTES, "bytes when unpacked")
                    pieces.append(piece)
        except DataError:
            raise
        except (zipfile.BadZipFile, *_DAMAGE) as error:
            raise DataError(
                f"{name} cannot be unpacked: {error}. Unpack it yourself and give the file or "
                "folder that comes out, or copy it again if it is damaged."
            ) from error
    return b"".join(pieces)


def bounded_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """An archive's members. With other methods, zipfile unpacks any amount to give one byte."""
    members = archive.infolist()
    if {member.compress_type for member in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise zipfile.BadZipFile("it is compressed by an unusual method")
    return members


def unpacked_name(path: Path) -> Path:
    """cells.csv for cells.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


def is_hidden(name: str) -> bool:
    """Hidden files, and the lock files that spreadsheets keep beside an open one."""
    return name.startswith((".", "~$"))
