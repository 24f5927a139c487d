"""The headers that mark an event table, and those that describe a dose."""

import re

EVENT_HEADERS = {"evid", "mdv", "dv", "dvid", "addl"}
DOSE_PREFIXES = ("amt", "amount", "dose", "dur", "infusion")
# Beside a column of doses, these are a time and an amount per time, in the unit of the times.
DOSE_TIME = re.compile(
    r"ii|(?:(?:dose|dosing|infusion|inf|pulse) ?)?(?:dur|duration)(?: ?[0-9]+| .+)?|tinf"
    r"|(?:infusion|inf) ?time|[at]?lag ?(?:time|[0-9]+)?"
)
DOSE_RATE = re.compile(r"(?:(?:dose|dosing|infusion|inf) ?)?rate ?[0-9]*")
