"""How a fit, a dataset or an analysis prints, in a terminal and in a notebook."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from html import escape

from popdyn.messages import Message, Term, with_terms


def one_line(text: str) -> str:
    """The text with line breaks and a terminal's control characters written as escapes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


@dataclass(frozen=True, kw_only=True)
class Printout:
    """Headlines, a table, remarks and warnings, any of which may be absent. None is escaped yet."""

    headlines: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # each begins with its name
    text_columns: Container[int] = (0,)  # set flush left, and the others flush right
    remarks: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def text(
        self, clean: Callable[[str], str] = one_line, gap: int = 3, widest: int | None = None
    ) -> Message:
        """`gap` spaces part the columns, which are padded to `widest` characters at most."""

        def cleaned(line: str) -> str:
            return "".join(str(x) if isinstance(x, Term) else clean(x) for x in Message(line).parts)

        table = [list(map(clean, row)) for row in (self.header, *self.rows) if row]
        widths = [max(len(x[:widest]) for x in column) for column in zip(*table, strict=True)]
        sides = [str.ljust if k in self.text_columns else str.rjust for k in range(len(widths))]
        padded = (map(operator.call, sides, row, widths) for row in table)
        sections = [
            map(cleaned, self.headlines),
            ((" " * gap).join(row).rstrip() for row in padded),
            map(cleaned, self.remarks),
            (f"Warning: {cleaned(warning)}" for warning in self.warnings),
        ]
        return Message("\n\n".join(filter(None, map("\n".join, sections))))

    def html(self) -> str:
        def line(row: Sequence[str], tag: str) -> str:
            sides = ["left" if k in self.text_columns else "right" for k in range(len(row))]
            cells = (
                f'<{tag} style="text-align:{side};padding:0.2em 0.7em">{escape(text)}</{tag}>'
                for text, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<thead>{line(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(line(row, "td") for row in self.rows)
        parts = [
            *(f"<p><b>{escape(text)}</b></p>" for text in self.headlines[:1] if text),
            *(f'<p style="white-space:pre-wrap">{escape(text)}</p>' for text in self.headlines[1:]),
            f"<table>{head}<tbody>{body}</tbody></table>" if head or body else "",
            *(f"<p>{escape(Message(remark))}</p>" for remark in self.remarks),
            *(f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in self.warnings),
        ]
        # The classes keep a notebook from typesetting a name such as $x_$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Printed(ABC):
    """The result of an analysis, which prints with its warnings among its last remarks."""

    warnings: list[str]

    @abstractmethod
    def _printed(self) -> tuple[str, list[list[str]], list[str]]:
        """The verdict, the table with its header first, and the remarks."""

    def _printout(self) -> Printout:
        verdict, table, remarks = self._printed()
        header, *rows = table or [[]]
        remarks = [*remarks, *(f"Warning: {with_terms(warning)}" for warning in self.warnings)]
        return Printout(headlines=[verdict], header=header, rows=rows, remarks=remarks)

    def __repr__(self) -> str:
        return self._printout().text()

    def _repr_html_(self) -> str:
        return self._printout().html()
