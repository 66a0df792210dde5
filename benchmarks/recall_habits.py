"""Updating, preference drift, forgetting and abstaining, through the API, on model-written cases.

python -m benchmarks.recall_habits [--embedder off]
"""

import argparse
import time
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

import httpx2

from benchmarks import recall_cases as cases
from benchmarks.site import running_site


class Person:
    """A new subject who has the background entries."""

    def __init__(self, api: httpx2.Client) -> None:
        self.api, self.subject = api, uuid4().hex
        self.background = [self.says(text, days_ago=30) for text in cases.BACKGROUND]

    def says(self, content: str, *, days_ago: int = 0, **fields: Any) -> str:
        entry = {"content": content, "type": "assertion", "source": "user", "scope": "user", "subject": self.subject}
        entry["occurred_at"] = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
        return str(self.api.post("memories/", json={"memories": [entry | fields]}).json()["memories"][0]["id"])

    def recall(self, query: str) -> list[str]:
        reply = self.api.post("memories/recall/", json={"subject": self.subject, "query": query}).json()
        return [entry["id"] for entry in reply["memories"]]


def updates(person: Person, key: str, old: str, new: str, question: str) -> bool:
    before, after = person.says(old, days_ago=200, key=key), person.says(new, key=key)
    found = person.recall(question)
    return found[:1] == [after] and before not in found


def follows(person: Person, *texts: str) -> bool:
    """The latest of several statements, which nothing links, comes first."""
    *statements, question = texts
    ids = [
        person.says(text, days_ago=age) for text, age in zip(statements, (365, 180, 7)[-len(statements) :], strict=True)
    ]
    return person.recall(question)[:1] == ids[-1:]


def forgets(person: Person, fact: str, *, by_expiry: bool) -> bool:
    """An entry that its own words found is found no more."""
    ends = datetime.now(UTC) + timedelta(seconds=2)
    entry = person.says(fact, expires_at=ends.isoformat() if by_expiry else None)
    was_found = entry in person.recall(fact)
    if by_expiry:
        time.sleep(max(0, (ends - datetime.now(UTC)).total_seconds()))
    else:
        person.api.delete(f"memories/{entry}/")
    return was_found and entry not in person.recall(fact)


def scores(api: httpx2.Client) -> dict[str, list[bool]]:
    person = Person(api)
    return {
        "Updating, with a key": [updates(Person(api), *case) for case in cases.UPDATES],
        "Updating, without a key": [follows(Person(api), *case[1:]) for case in cases.UPDATES],
        "Preference drift": [follows(Person(api), *case) for case in cases.DRIFTS],
        "Forgetting, by deletion": [forgets(person, case[1], by_expiry=False) for case in cases.UPDATES],
        "Forgetting, by expiry": [forgets(person, case[2], by_expiry=True) for case in cases.UPDATES],
        "Abstaining, on another topic": [not person.recall(query) for query in cases.UNRELATED],
        "Abstaining, on a near topic": [not person.recall(query) for query in cases.NEAR_MISSES],
        "Answering": [person.recall(query)[:1] == [person.background[at]] for query, at in cases.ANSWERABLE],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", choices=["built-in", "off"], default="built-in")
    with running_site(MEMORYHUB_EMBEDDER=parser.parse_args().embedder) as site:
        for habit, passes in scores(site.api("admin")).items():
            failed = [number for number, passed in enumerate(passes, start=1) if not passed]
            print(f"{habit}: {sum(passes)} of {len(passes)}" + (f"; cases {failed} fail" if failed else ""))


if __name__ == "__main__":
    main()
