"""What a header means, whatever its case, padding or unit."""

import re
from collections.abc import Iterable
from functools import lru_cache

_UNIT = re.compile(r"[(\[]([^()\[\]]*)[)\]]$")
_GAPS = re.compile(r"[\s_]+")


def split_unit(header: str) -> tuple[str, str]:
    """'Time (min)' as ('Time', 'min'); the unit is empty where there is none."""
    header = header.strip()
    found = _UNIT.search(header)
    if found is None or found.start() == 0:
        return header, ""
    return header[: found.start()].strip(), found[1].strip()


@lru_cache(maxsize=4096)
def plain(header: str) -> str:
    """A header without its case or padding."""
    return _GAPS.sub(" ", header.casefold()).strip()


@lru_cache(maxsize=4096)
def bare(header: str) -> str:
    """A header without its case, padding or unit."""
    return plain(split_unit(header)[0])


def matching(name: str, headers: Iterable[str]) -> list[str]:
    """The headers that a name may mean; a closer match hides the looser ones."""
    headers = list(headers)
    if name in headers:
        return [name]
    wanted = plain(name)
    return [h for h in headers if plain(h) == wanted] or [h for h in headers if bare(h) == wanted]
