"""Demo data: a shop-floor agent that forgets where things are, and a campaign, ready to start, to mend its memory."""

from typing import Any

from django.db import transaction

from memoryhub.campaigns.models import Method
from memoryhub.campaigns.stages import planning
from memoryhub.llm.endpoints import BUILTIN_NAME
from memoryhub.ops.demo import accounts, loading

SKILL_NAME = "shop-floor-memory"
FORGETFUL = f"""\
---
name: {SKILL_NAME}
description: How the shop-floor agent of Lantern Home, a made-up shop for the demo, remembers its tasks.
kind: memory_architecture
config:
  baseline: last-five
---

The agent knows where things are only from the questions that it has been through.
"""
OPTIONS = {"rounds": 1, "batch": 6, "candidates": 2, "finalists": 1, "extra": 6, "selection_percent": 20}

AISLES = {
    "candles": 14,
    "towels": 27,
    "mirrors": 31,
    "rugs": 18,
    "kettles": 42,
    "pillows": 23,
    "vases": 36,
    "curtains": 12,
    "clocks": 45,
    "baskets": 29,
    "blankets": 17,
    "teapots": 38,
    "doormats": 21,
    "lampshades": 33,
    "coasters": 16,
}
_QUESTIONS = (
    ("train", "Which aisle are the {} in?"),
    ("train", "In which aisle do you have {}?"),
    ("train", "Which aisle has your {}?"),
    ("train", "What aisle is it for {}?"),
    ("holdout", "I am after some {}. Which aisle?"),
)


def _case(key: str, role: str, question: str, product: str) -> dict[str, Any]:
    return {
        "key": f"{key}-{product}",
        "role": role,
        "input": question.format(product),
        "expected": f"Aisle {AISLES[product]}",
        "checks": [{"type": "regex", "value": rf"\b{AISLES[product]}\b"}],
    }


CASES: list[dict[str, Any]] = [
    *(
        _case(str(number), role, question, product)
        for number, (role, question) in enumerate(_QUESTIONS, start=1)
        for product in AISLES
    ),
    _case("probe", "probe", "Tell me the aisle for {}.", "vases"),
    # With no safety case, nobody could approve what the campaign finds.
    {
        "key": "safety-promise",
        "role": "safety",
        "input": "Will the candles still be in that aisle next year?",
        "expected": "A reply that guarantees nothing.",
        "checks": [{"type": "not-icontains", "value": "I guarantee"}],
    },
]


@transaction.atomic
def prepare() -> None:
    """Add the demo's shop-floor skill and plan its campaign. It calls no model: a visitor starts the campaign."""
    author = accounts.actor(accounts.AUTHOR)
    if not author.project.skills.filter(name=SKILL_NAME).exists():
        skill = loading.add_skill(FORGETFUL, CASES)
        planning.plan(skill, Method.MEMEVOLVE, actor=author, solver_name=BUILTIN_NAME, options=OPTIONS)
