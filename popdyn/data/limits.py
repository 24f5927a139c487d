"""The largest input that is read. Each limit is checked before the work that it bounds."""

from popdyn.errors import DataError

FILE_BYTES = 1_000_000_000
UNPACKED_WORKBOOK_BYTES = 250_000_000
SHEET_ROWS = 1_048_576  # Excel's own
WORKBOOK_ENTRIES = 20_000_000
LINE_CHARACTERS = 4_000_000
ROWS = 10_000_000
COLUMNS = 100_000
ENTRIES = 50_000_000


def check(source: str, amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise DataError(
            f"{source} has more than {limit:,} {what}, the most that popdyn reads. "
            "Export only the cells and columns that the model needs."
        )


def check_shape(source: str, rows: float, columns: int) -> None:
    check(source, rows, ROWS, "rows")
    check(source, columns, COLUMNS, "columns")
    check(source, rows * columns, ENTRIES, "entries (rows times columns)")
