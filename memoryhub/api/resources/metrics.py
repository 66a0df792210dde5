"""Metrics: the rows of each chart."""

from typing import Any

from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memoryhub.api.base import Resource
from memoryhub.http.downloads import download
from memoryhub.metrics.catalog import CHARTS, every_chart, find_chart
from memoryhub.metrics.charts import Chart, Unit
from memoryhub.metrics.memory import health
from memoryhub.metrics.selection import DEFAULT_DAYS, Selection
from skills.versions.browsing import find_skill


class SelectionSerializer(serializers.Serializer):
    skill = serializers.CharField(required=False, help_text="Left out, the whole project.")
    since = serializers.DateField(
        required=False, help_text=f"A day in the project's time zone. Left out, the range spans {DEFAULT_DAYS} days."
    )
    until = serializers.DateField(required=False, help_text="The last day, which is included. Left out, today.")


class ChartFormatSerializer(serializers.Serializer):
    format = serializers.ChoiceField(["json", "csv"], default="json")


class ChartColumnSerializer(serializers.Serializer):
    name = serializers.CharField()
    unit = serializers.ChoiceField([unit.value for unit in Unit])


class HeadlineSerializer(serializers.Serializer):
    text = serializers.CharField()
    tone = serializers.CharField(help_text="`good` or `bad` for a change that is beyond noise, and otherwise empty.")
    detail = serializers.CharField()


class ChartSerializer(serializers.Serializer):
    """A chart as a table. A row holds a value for each column, which is null when it is unknown."""

    name = serializers.CharField()
    title = serializers.CharField(source="chart.title")
    explanation = serializers.CharField(source="chart.explanation")
    headline = HeadlineSerializer(source="chart.headline", allow_null=True)
    time_zone = serializers.CharField(source="selection.zone")
    since = serializers.DateField(source="selection.since")
    until = serializers.DateField(source="selection.until")
    columns = ChartColumnSerializer(source="chart.columns", many=True)
    rows = serializers.ListField(source="chart.records", child=serializers.DictField())


class Metrics(Resource):
    serializer_class = ChartSerializer
    lookup_field, lookup_value_converter = "chart", "str"

    @extend_schema(parameters=[SelectionSerializer])
    def list(self, request: Request) -> Response:
        """List every chart. Results of a version that you have yet to vote on are left out."""
        selection = self._selection()
        return self.page([_named(name, chart, selection) for name, chart in every_chart(selection).items()])

    @extend_schema(
        parameters=[
            OpenApiParameter("chart", str, OpenApiParameter.PATH, enum=[*CHARTS]),
            SelectionSerializer,
            ChartFormatSerializer,
        ],
        responses={(200, "application/json"): ChartSerializer, (200, "text/csv"): OpenApiTypes.STR},
    )
    def retrieve(self, request: Request) -> HttpResponseBase:
        """Get one chart's rows, as JSON or CSV."""
        name, selection = self.kwargs["chart"], self._selection()
        chart = find_chart(name, selection)
        if self.query(ChartFormatSerializer)["format"] == "csv":
            return download(f"{selection.skill or self.actor.project}-{name}.csv", chart.csv())
        return self.reply(_named(name, chart, selection))

    def _selection(self) -> Selection:
        query = self.query(SelectionSerializer)
        skill = find_skill(query.pop("skill"), actor=self.actor) if "skill" in query else None
        return Selection.of(self.actor, skill, **query)


class MemoryHealth(Resource):
    serializer_class = ChartSerializer

    def list(self, request: Request) -> Response:
        """List charts of entries by status, source and last use, and of writes and recalls over 30 days."""
        selection = Selection.of(self.actor)
        return self.page([_named(name, chart, selection) for name, chart in health(selection).items()])


def _named(name: str, chart: Chart, selection: Selection) -> dict[str, Any]:
    return {"name": name, "chart": chart, "selection": selection}
