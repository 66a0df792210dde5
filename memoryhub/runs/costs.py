"""What a run cost: as it reported, or else by its tokens and the price of its model."""

import re

from django.db.models import Case, Expression, F, FloatField, Q, When
from django.db.models.functions import Cast, Coalesce

from memoryhub.accounts.models import Project

# As in `gpt-4o-2024-08-06` and `claude-sonnet-4-20250514`.
_SNAPSHOT = r"([-@]\d{4}-?\d\d-?\d\d)?"


def known_cost(project: Project) -> Expression:
    """An expression for a run's cost. It is worked out when read, so a price that is set later reaches old runs.

    The price is that of the project's endpoint with the run's model, or else with that model but for a provider in
    front or a date behind.
    """
    priced = project.endpoints.filter(input_price__isnull=False, output_price__isnull=False).order_by("name")
    exact, alike = [], []
    for model, read, written in priced.values_list("model", "input_price", "output_price"):
        cost = (F("input_tokens") * float(read or 0) + F("output_tokens") * float(written or 0)) / 1e6
        name = re.escape(model.rpartition("/")[2])
        exact.append(When(Q(model__iexact=model), then=Cast(cost, FloatField())))
        alike.append(When(Q(model__iregex=f"(^|/){name}{_SNAPSHOT}$"), then=Cast(cost, FloatField())))
    return Coalesce("cost", Case(*exact, *alike, output_field=FloatField()))
