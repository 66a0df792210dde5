"""A chart is a table with a title. Its figure, its CSV and its API reply all derive from that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any

from memoryhub.lib import stats
from memoryhub.lib.files.tables import csv_lines

Row = Mapping[str, Any]


class Unit(StrEnum):
    """The kind of value in a chart's column, which decides how it is shown."""

    TEXT = "text"
    VERSION = "version"
    DAY = "day"
    MOMENT = "moment"
    COUNT = "count"
    SHARE = "share"
    DIFFERENCE = "difference"
    HOURS = "hours"
    MILLISECONDS = "milliseconds"
    MONEY = "money"

    @property
    def is_number(self) -> bool:
        return self not in (Unit.TEXT, Unit.VERSION, Unit.DAY, Unit.MOMENT)

    def show(self, value: Any) -> str:
        if value is None:
            return "Unknown"
        match self:
            case Unit.DAY:
                return f"{value.day} {value:%b %Y}"
            case Unit.MOMENT:
                return f"{value.day} {value:%b %Y, %H:%M:%S}"
            case Unit.COUNT:
                return f"{value:,.0f}"
            case Unit.SHARE:
                return f"{value:.1%}"
            case Unit.DIFFERENCE:
                return f"{value * 100:+.1f}".replace("-", "−")
            case Unit.HOURS if 0 < value < 1 / 60:
                return f"{value * 3600:.2g} s"
            case Unit.HOURS if 0 < value < 1:
                return f"{value * 60:.0f} min"
            case Unit.HOURS:
                return f"{round(value, 1):,g} h"
            case Unit.MILLISECONDS:
                return f"{value:,.0f} ms"
            case Unit.MONEY:
                # Through Decimal, which writes a cheap run's cost without an exponent.
                return f"{value:,.2f}" if value >= 1 else f"{Decimal(f'{value:.3g}'):f}"
        return str(value)


@dataclass(frozen=True)
class Column:
    name: str
    label: str
    unit: Unit = Unit.COUNT


def interval_columns(unit: Unit) -> tuple[Column, Column]:
    """The `low` and `high` columns of a 95% interval. A chart that has them is drawn with its intervals."""
    return Column("low", "95% low", unit), Column("high", "95% high", unit)


def rate_cells(count: int, n: int) -> dict[str, float | None]:
    """A row's `rate`, `low` and `high` for `count` of `n`, by Wilson's interval."""
    low, high = stats.rate_interval(count, n) if n else (None, None)
    return {"rate": count / n if n else None, "low": low, "high": high}


class Shape(StrEnum):
    LINES = "lines"
    POINTS = "points"
    BARS = "bars"
    SCATTER = "scatter"
    TABLE = "table"  # The table is all there is to see.


@dataclass(frozen=True)
class Plot:
    """Which columns to draw against the first one."""

    shape: Shape
    values: tuple[str, ...]
    # A column whose words split the rows into series.
    split_by: str = ""
    # A column whose words are marked on the time axis.
    marks: str = ""
    # The column that a scatter draws them against instead. The first one then names its points.
    against: str = ""


@dataclass(frozen=True)
class Source:
    """The list that holds the rows behind a chart."""

    page: str
    filters: Mapping[str, object]


@dataclass(frozen=True)
class Headline:
    """What a chart comes to, in a sentence."""

    text: str
    # "good" or "bad", and only for a change that is beyond noise.
    tone: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Cell:
    text: str
    is_number: bool
    address: str


@dataclass(frozen=True, kw_only=True)
class Chart:
    title: str
    explanation: str
    when_empty: str
    columns: Sequence[Column]
    # Keyed by column name. None is unknown, never zero. A cell that means nothing is left out.
    # A page adds `address`, which the row's point and its first cell then open.
    rows: Sequence[Row]
    plot: Plot
    headline: Headline | None = None
    source: Source | None = None

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def cells(self) -> list[list[Cell]]:
        """The rows, formatted for a table on a page."""
        first, *others = self.columns
        return [
            [_cell(first, row, row.get("address", "")), *(_cell(column, row) for column in others)] for row in self.rows
        ]

    def records(self) -> list[dict[str, Any]]:
        """The rows as numbers and text, not rounded."""
        return [
            {column.name: _plain(column.unit, row.get(column.name)) for column in self.columns} for row in self.rows
        ]

    def csv(self) -> Iterator[str]:
        names = [column.name for column in self.columns]
        return csv_lines(names, ([row.get(name) for name in names] for row in self.rows))


def _cell(column: Column, row: Row, address: str = "") -> Cell:
    return Cell(column.unit.show(row[column.name]) if column.name in row else "", column.unit.is_number, address)


def _plain(unit: Unit, value: Any) -> Any:
    if unit in (Unit.DAY, Unit.MOMENT):
        return value.isoformat()
    return value if unit.is_number else str(value)
