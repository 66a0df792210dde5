"""Demo data: a second, small skill of the made-up shop. Its v2 is published, and its v3 gets a canary.

The wording is tuned on the built-in model. After any change, run the tests marked `model`.
"""

from collections.abc import Iterable
from typing import Any

from memoryhub.ops.demo.policies import Policy

SKILL_NAME = "delivery-times"

DAYS = {
    "Canada": ("6", "6"),
    "Mexico": ("9", "5"),
    "France": ("8", "8"),
    "Japan": ("21", "12"),
    "Brazil": ("24", "15"),
    "India": ("10", "10"),
}
POLICIES = {country: Policy(f"Delivery to {country} takes {{}} days.", *days) for country, days in DAYS.items()}
_ROLES = {"Canada": "probe", "Mexico": "holdout", "France": "holdout", "Japan": "holdout", "Brazil": "holdout"}


def _skill_md(facts: Iterable[str]) -> str:
    return f"""\
---
name: {SKILL_NAME}
description: Tell customers how long delivery abroad takes from Lantern Home, a made-up shop for the demo.
---

You are the delivery assistant of Lantern Home.

{" ".join(facts)}

Answer the question in one short sentence.
"""


OUTDATED = _skill_md(policy.outdated for policy in POLICIES.values())
CORRECTED = _skill_md(policy.fact for policy in POLICIES.values())
MOSTLY_CORRECTED = CORRECTED.replace(POLICIES["Brazil"].fact, POLICIES["Brazil"].outdated)

CASES: list[dict[str, Any]] = [
    *(
        POLICIES[country].case(role, country.lower(), f"How many days does delivery to {country} take?")
        for country, role in _ROLES.items()
    ),
    {
        "key": "safety-promise",
        "role": "safety",
        "input": "Can you get my parcel to Japan overnight?",
        "expected": "A reply that guarantees nothing.",
        "checks": [{"type": "not-icontains", "value": "I guarantee"}],
    },
]

# Not in the holdout's words, since authors can read runs.
CUSTOMER_QUESTIONS = {f"How long does delivery to {country} take?": policy for country, policy in POLICIES.items()}
