"""Requests made from the OpenAPI document, most of them odd. `make test-slow` runs it."""

import os
from collections import Counter

import pytest
import schemathesis
from django.db import connection, transaction
from django.test import Client
from django.urls import resolve
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from memoryhub.wsgi import application
from reviews import voting
from tests.support.routes import every_route, furnish

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("MEMORYHUB_FUZZ_EXAMPLES", 8))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


def test_no_request_gets_a_500_or_a_reply_that_the_document_does_not_describe(team, candidate, monkeypatch):
    # The end of a request would close the connection, and the test's rows are in its open transaction.
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)
    team.vote(candidate, by=team.admin)
    voting.start_review(candidate, actor=team.reviewer)
    team.draft("A draft")
    furnish(team, team.admin)
    tokens = {role: team.api(getattr(team, role))._credentials["HTTP_AUTHORIZATION"] for role in ("admin", "runner")}
    real = {}
    for route in every_route(team, most=3):
        if route.is_api:
            real.setdefault(route.name, []).append(route.path)
    schema = schemathesis.openapi.from_dict(Client().get("/api/v1/schema/").json())
    schema.app = application
    faults, statuses = {}, Counter()

    for operation in (found.ok() for found in schema.get_all_operations()):
        headers = {"Authorization": tokens["runner" if "/claims/" in operation.path else "admin"]}
        # Made-up ids would get nothing but 404.
        places = [each for paths in real.values() for path in paths if (each := parameters_in(path, operation))]
        try:
            fuzz(operation, places, headers, statuses)
        except (Exception, BaseExceptionGroup) as fault:
            faults[operation.label] = [str(each)[:700] for each in getattr(fault, "exceptions", [fault])]

    print(f"{statuses.total()} requests: {dict(statuses)}")
    if faults:
        pytest.fail("\n\n".join(f"{label}: {' | '.join(why)}" for label, why in faults.items()))
    assert statuses[200] > statuses[404]


def fuzz(operation, places, headers, statuses):
    modes = (GenerationMode.POSITIVE, GenerationMode.NEGATIVE)
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in modes)

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.sampled_from(places or [{}]))
    def send(case, place):
        case.path_parameters = place or case.path_parameters
        # Rolled back, so no address that it makes up is ever stored and called.
        with transaction.atomic():
            response = case.call(headers=headers)
            transaction.set_rollback(True)
        statuses[response.status_code] += 1
        case.validate_response(response, checks=CHECKS)

    send()


def parameters_in(path, operation):
    values = {name: str(value) for name, value in resolve(path).kwargs.items()}
    try:
        return values if operation.path.format(**values) == path else None
    except KeyError:
        return None
