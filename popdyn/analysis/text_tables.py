"""How the result of an analysis prints: a verdict, a table, and remarks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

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


def as_html(verdict: str, rows: Sequence[Sequence[str]], remarks: Sequence[str]) -> str:
    lines = [
        "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row) + "</tr>"
        for tag, row in zip(["th"] + ["td"] * len(rows), rows, strict=False)
    ]
    # The classes keep a notebook from typesetting a name such as $x_$.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        + (f"<p><b>{escape(verdict)}</b></p>" if verdict else "")
        + (f"<table>{''.join(lines)}</table>" if lines else "")
        + "".join(f"<p>{escape(remark)}</p>" for remark in remarks)
        + "</div>"
    )


class Printed(ABC):
    """A result that prints alike in a terminal and in a notebook, with its warnings last."""

    warnings: list[str]

    @abstractmethod
    def _printed(self) -> tuple[str, list[list[str]], list[str]]:
        """The verdict, the table and the remarks."""

    def _with_warnings(self) -> tuple[str, list[list[str]], list[str]]:
        verdict, rows, remarks = self._printed()
        return verdict, rows, remarks + [f"Warning: {warning}" for warning in self.warnings]

    def __repr__(self) -> str:
        return as_text(*self._with_warnings())

    def _repr_html_(self) -> str:
        return as_html(*self._with_warnings())
