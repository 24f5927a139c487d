"""How the result of an analysis prints: a verdict, a table, and remarks."""

from collections.abc import Sequence

from popdyn.symbolic.notation import one_line


def as_text(verdict: str, rows: Sequence[Sequence[str]], remarks: Sequence[str]) -> str:
    """The first row is the header, and the first column holds names."""
    table = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in table
    ]
    sections = one_line(verdict), "\n".join(lines), "\n".join(map(one_line, remarks))
    return "\n\n".join(filter(None, sections))
