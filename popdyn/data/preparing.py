"""One table as records, with what has to happen before and after its layout is read."""

from popdyn.data.layouts import to_records
from popdyn.data.records import Records
from popdyn.data.table import Table


def prepared_records(table: Table) -> Records:
    return to_records(table)
