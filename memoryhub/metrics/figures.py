"""A chart as a Plotly figure. Colours are named here, and `charts.js` gives them the theme's values."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from memoryhub.metrics.charts import Chart, Column, Row, Shape, Unit

Json = dict[str, Any]

_COLOURS = {"Gain": "good", "Worse": "bad", "Not shown": "muted", "Control": "muted", "Beaten": "edge"}
_TICKS = {Unit.SHARE: ".0%", Unit.MONEY: ".3~g"}
# A bar's axis reaches at least this far. Otherwise the longest bar would fill the chart, even one that reads “0 h”.
_LEAST_REACH = {Unit.SHARE: 1, Unit.HOURS: 1}
_DAY_MS = 86_400_000
_LEAST_MARGIN = timedelta(minutes=2)


@dataclass(frozen=True)
class _Series:
    name: str
    colour: str
    column: Column
    rows: Sequence[Row]

    def drawn(self, value: float | None) -> float | None:
        """A difference is drawn in points, as its table shows it."""
        return value * 100 if value is not None and self.column.unit == Unit.DIFFERENCE else value


def figure(chart: Chart) -> Json:
    """A chart's data and layout for Plotly."""
    series = list(_series(chart))
    traces = [trace for each in series for trace in _traces(chart, each)]
    layout = {"showlegend": len(series) > 1 or bool(chart.plot.split_by), **_axes(chart, series[0].column.unit)}
    if chart.plot.marks:
        marked = [row for row in chart.rows if row[chart.plot.marks]]
        layout["shapes"] = [
            {"type": "line", "x0": day, "x1": day, "yref": "paper", "y0": 0, "y1": 1} for day in _places(chart, marked)
        ]
        layout["annotations"] = [_mark(chart, row) for row in marked]
    return {"data": traces, "layout": layout}


def _series(chart: Chart) -> Iterator[_Series]:
    columns = [chart.column(name) for name in chart.plot.values]
    if split := chart.plot.split_by:
        for word in sorted({row[split] for row in chart.rows}):
            yield _Series(word, _COLOURS.get(word, "accent"), columns[0], [r for r in chart.rows if r[split] == word])
    else:
        for column, colour in zip(columns, ("accent", "edge"), strict=False):
            yield _Series(column.label, colour, column, chart.rows)


def _traces(chart: Chart, series: _Series) -> Iterator[Json]:
    places, values = _places(chart, series.rows), [row[series.column.name] for row in series.rows]
    hover = [_summary(chart, row) for row in series.rows]
    trace = {"name": _as_text(series.name), "meta": series.colour, "hovertext": hover, "hoverinfo": "text"}
    trace["customdata"] = [row.get("address", "") for row in series.rows]
    ranged = [row for row in series.rows if row.get("low") is not None]
    if chart.plot.shape == Shape.BARS:
        labels = [series.column.unit.show(value) for value in values]
        yield trace | {"type": "bar", "orientation": "h", "x": values, "y": places, "text": labels}
    elif chart.plot.shape == Shape.SCATTER:
        costs = [row[chart.plot.against] for row in series.rows]
        labels = _one_label_a_point(list(zip(costs, values, strict=True)), places)
        yield trace | {"mode": "markers+text", "x": costs, "y": values, "text": labels, "textposition": "top center"}
    elif chart.plot.shape == Shape.POINTS:
        yield trace | {"mode": "markers", "x": [*map(series.drawn, values)], "y": places, "error_x": _whiskers(series)}
    elif len(ranged) > 1:
        edge = _places(chart, ranged)
        outline = {"x": edge + edge[::-1], "y": [row["high"] for row in ranged] + [row["low"] for row in ranged[::-1]]}
        band = {"meta": series.colour, "fill": "toself", "mode": "none", "hoverinfo": "skip", "showlegend": False}
        yield outline | band
        yield trace | {"mode": "lines+markers", "x": places, "y": values}
    else:
        # A band around one point would have no width.
        yield trace | {"mode": "lines+markers", "x": places, "y": values, "error_y": _whiskers(series)}


def _whiskers(series: _Series) -> Json:
    def reach(bound: str) -> list[float | None]:
        name = series.column.name
        return [None if row.get(bound) is None else series.drawn(abs(row[bound] - row[name])) for row in series.rows]

    return {"array": reach("high"), "arrayminus": reach("low"), "width": 0}


def _axes(chart: Chart, unit: Unit) -> Json:
    values: Json = {"type": "linear", "rangemode": "tozero", "tickformat": _TICKS.get(unit, ",~g")}
    if chart.plot.shape == Shape.LINES:
        time: Json = {"type": "date", "showgrid": False, "nticks": 4, "tickangle": 0}
        first, last = (chart.rows[end][chart.columns[0].name] for end in (0, -1))
        # Left alone, Plotly puts ticks between the days of a short range, and between the seconds of one batch.
        if chart.columns[0].unit == Unit.DAY:
            time |= {"tickformat": "%-d %b", "dtick": ((last - first).days // 5 + 1) * _DAY_MS}
        elif last - first < _LEAST_MARGIN:
            time["range"] = [(first - _LEAST_MARGIN).isoformat(), (last + _LEAST_MARGIN).isoformat()]
        if unit == Unit.SHARE and all(row[name] is None for row in chart.rows for name in chart.plot.values):
            values["range"] = [0, 1]  # With nothing to draw, Plotly's own would reach 400%.
        return {"xaxis": time, "yaxis": values, "height": 240}
    if chart.plot.shape == Shape.SCATTER:
        against = {"type": "linear", "title": {"text": chart.column(chart.plot.against).label}}
        return {"xaxis": against, "yaxis": values, "height": 260}
    # Categories run down the side, where a long name has room.
    names = {"type": "category", "categoryarray": _places(chart, chart.rows), "autorange": "reversed"}
    if chart.plot.shape == Shape.BARS:
        values |= {"visible": False, "autorangeoptions": {"include": _LEAST_REACH.get(unit, 0)}}
    # With less, Plotly cuts off the ticks of a chart that has one row.
    height = 96 + len(chart.rows) * (12 + 16 * len(chart.plot.values))
    return {"xaxis": values, "yaxis": names | {"showgrid": False}, "height": height}


def _mark(chart: Chart, row: Row) -> Json:
    words = row[chart.plot.marks]
    return {
        "x": _places(chart, [row])[0],
        # Not arrows, which would read as a rise and a fall.
        "text": "◇" if "Rolled back" in words else "◆",
        "hovertext": "<br>".join(map(_as_text, words.split("; "))),
    }


def _places(chart: Chart, rows: Sequence[Row]) -> list[str]:
    first = chart.columns[0]
    if chart.plot.shape == Shape.LINES:
        return [row[first.name].isoformat() for row in rows]
    return [_as_text(first.unit.show(row[first.name])) for row in rows]


def _summary(chart: Chart, row: Row) -> str:
    shown = [column for column in chart.columns if column.name != chart.plot.marks]
    return "<br>".join(_as_text(f"{column.label}: {column.unit.show(row[column.name])}") for column in shown)


def _as_text(words: str) -> str:
    """Plotly reads some HTML in its labels, links included."""
    return html.escape(words, quote=False)


def _one_label_a_point(points: list[tuple[float, float]], names: list[str]) -> list[str]:
    """Rows that coincide would print their names over one another."""
    labels = [""] * len(points)
    for point, name in zip(points, names, strict=True):
        first = points.index(point)
        labels[first] = f"{labels[first]}, {name}" if labels[first] else name
    return labels
