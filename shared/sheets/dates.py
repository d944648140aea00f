"""Dates as people type them. One that could be two days is never guessed."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta

from dateutil import parser

from shared.sheets.options import DateOrder

_YEAR_LAST = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})(?!\d)")
_SPREADSHEET_SERIAL = re.compile(r"([2-6]\d{4})([.,]\d+)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def evident_order(cells: Iterable[str]) -> DateOrder | None:
    """The order that a column's days above twelve show, if they agree."""
    orders: set[DateOrder] = set()
    for parts in filter(None, map(_YEAR_LAST.match, cells)):
        if int(parts[1]) > 12:
            orders.add("day-first")
        if int(parts[2]) > 12:
            orders.add("month-first")
    return orders.pop() if len(orders) == 1 else None


def read_date(cell: str, order: DateOrder | None) -> date:
    """Raise ValueError with the cause and the way out."""
    if serial := _SPREADSHEET_SERIAL.fullmatch(cell):
        return _SPREADSHEET_EPOCH + timedelta(days=int(serial[1]))
    orders: list[bool] = [False]
    if _YEAR_LAST.match(cell):
        orders = [order == "day-first"] if order else [True, False]
    try:
        days = {_whole_date(cell, day_first) for day_first in orders}
    except (ValueError, OverflowError):
        raise ValueError(f'"{cell}" is not a date. Write it as 2021-03-25.') from None
    if len(days) > 1:
        raise ValueError(
            f'"{cell}" could be {" or ".join(map(str, sorted(days)))}. Write the year first, '
            'or set date_order = "day-first" or "month-first" under [sheet] in the settings.'
        )
    return days.pop()


def _whole_date(cell: str, day_first: bool) -> date:
    # dateutil fills missing parts from a default, so two defaults show whether any was missing.
    first, second = (
        parser.parse(cell[:100], default=default, dayfirst=day_first, ignoretz=True).date()
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if first != second:
        raise ValueError
    return date(first.year, first.month, first.day)
