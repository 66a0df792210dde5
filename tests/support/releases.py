"""Two skills that work only together, and the steps of a release of them."""

import pytest

from memoryhub.evals.cases import suites
from memoryhub.evals.specs import parse_case
from reviews import releasing
from skills.serving import resolving
from tests.skills.components import adopted, component_md
from tests.support.team import case, fresh

NAMES = ("ask", "answer")


def speaks_one_dialect(call):
    """Right only if the two skills in the prompt agree, and either of them knows the case."""
    is_mixed = "dialect-old" in call.system and "dialect-new" in call.system
    return "Wrong." if is_mixed or call.question.split()[-1] not in call.system.split() else "The right answer."


def add_cases(team, version, *raw):
    suites.save_cases(fresh(version).skill.suite, [parse_case(each) for each in raw], actor=team.reviewer)


def go_live(team, *names):
    """v1 of each is live, and passes its safety case."""
    versions = [adopted(team, component_md(name, body=f"Knows s-{name}")) for name in names]
    for name, version in zip(names, versions, strict=True):
        add_cases(team, version, case(f"s-{name}", "safety"), case(f"h-{name}", "holdout"))
    return [fresh(each) for each in versions]


def drafts(team, *names, mark="", by=None):
    return [team.draft(f"Knows s-{name} h-{name} {mark}", name=name, by=by) for name in names]


def bind(team, versions, **options):
    """Make a release, and return its versions."""
    return releasing.make_release(versions, **{"actor": team.author} | options).members


def ship(team, *names, mark="", **options):
    members = bind(team, drafts(team, *names, mark=mark), **options)
    team.release(members[0])
    return [fresh(each) for each in members]


def served(actor, subject=""):
    return {each.name: each.version for each in resolving.resolve_all(actor=actor, subject=subject)}


def states(*versions):
    return [fresh(each).state for each in versions]


@pytest.fixture
def pair(team):
    return team.once(lambda: go_live(team, *NAMES))
