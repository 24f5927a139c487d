"""One table as records, with what has to happen before and after its layout is read."""

from dataclasses import replace

import pandas as pd

from popdyn.data.corrections import regions_as_columns
from popdyn.data.layouts import to_records
from popdyn.data.records import Records
from popdyn.data.table import Table
from popdyn.data.time_axis import with_ties
from popdyn.data.timed_columns import convert_timed_columns


def prepared_records(table: Table) -> Records:
    # In a wide table, a background or a reference would be taken for a cell.
    options = table.options
    headers = [h for h in table.columns if options.names_correction(h)]
    aside = replace(table, columns={header: table.columns.pop(header) for header in headers})
    records = to_records(table)
    records.times = with_ties(records.times)
    convert_timed_columns(records, options.time_axes[table.name])
    if headers:
        aside.skip(~pd.Index(aside.rows).isin(table.rows), None)
        rows = pd.Index(aside.rows).get_indexer(records.places.row)
        records.columns |= {header: aside.values(header)[rows] for header in headers}
    return regions_as_columns(records, options)
