"""Text columns of long files as bytes of a fixed width, which spares a Python string a row."""

from functools import partial

import numpy as np
import pandas as pd

from popdyn.data.table import Entries, tidy_levels


def fitting_type(body: bytes, separator: str) -> str:
    """The type of bytes that no entry of a text exceeds, or 'object' if there is none."""
    if b'"' in body:
        return "object"
    text = np.frombuffer(body, np.uint8, len(body) // 8 * 8)
    ends = text == ord(separator)
    ends |= text == ord("\n")
    # An entry of 16 bytes or more fills one of the text's 8-byte words; of 24, two in a row.
    filled = ends.view(np.uint64) == 0
    for size in (16, 24, 32):
        if not filled.any():
            return f"S{size}"
        filled = filled[1:] & filled[:-1]
    return "object"


def as_entries(series: pd.Series, kind: str) -> Entries:
    entries = np.ascontiguousarray(series.to_numpy(), dtype=kind)
    first, *others = entries.view(np.uint64).reshape(-1, entries.itemsize // 8).T
    factorize = partial(pd.factorize, size_hint=1024)  # a table that stays in the CPU's cache
    codes, distinct = factorize(first)
    for word in filter(np.any, others):
        more, words = factorize(word)
        codes, pairs = factorize(codes * len(words) + more)
        distinct = np.column_stack([distinct[pairs // len(words)], words[pairs % len(words)]])
    texts = np.ascontiguousarray(distinct).view(f"S{distinct[:1].nbytes or 8}").ravel()
    return Entries(codes, tidy_levels([text.decode() for text in texts.tolist()]))
