"""Plain data as strict JSON, which has no NaN, no tuples and only text for keys."""

import math
from typing import Any

import numpy as np

MAX_NESTING = 100


class Unusable(Exception):
    """Why a saved fit cannot be used, as a clause for a message that names the file."""


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Unusable(otherwise)


def entry(parent: dict[str, Any], key: str, *kinds: type) -> Any:
    require(key in parent and type(parent[key]) in kinds, f"{key!r} is missing or malformed")
    return parent[key]


def encode(value: Any) -> Any:
    """What JSON lacks becomes an object with a single key that begins with `$`."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    match value:
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | str() | int() | float():
            return value
        case list():
            return [encode(item) for item in value]
        case tuple():
            return {"$tuple": [encode(item) for item in value]}
        case dict() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        case dict():
            return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
    raise Unusable(f"it holds a {type(value).__name__}, which is not plain data")


def decode(value: Any, depth: int = 0) -> Any:
    require(depth <= MAX_NESTING, f"it is past the limit of {MAX_NESTING} levels of nesting")
    if isinstance(value, list):
        return [decode(x, depth + 1) if isinstance(x, list | dict) else x for x in value]
    match value:
        case {"$float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"$tuple": list(items)}:
            return tuple(decode(items, depth + 1))
        case {"$dict": list(pairs)}:
            return dict(decode(pairs, depth + 1))
        case dict():
            return {key: decode(item, depth + 1) for key, item in value.items()}
    return value
