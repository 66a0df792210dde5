"""The real launcher, broker and worker, through the public API."""

import os
import signal
import threading
from collections import Counter

import httpx2
import pytest

from tests.support.model import answer_what_the_skill_knows
from tests.support.stack import wait_for
from tests.support.team import case, skill_md

CASES, CONCURRENCY, ANSWERED_BEFORE_THE_KILL = 20, 4, 12


@pytest.mark.stack
def test_an_evaluation_survives_kill_9_of_the_worker_and_records_each_trial_once(stack, model):
    stack.manage("add_user", "operator", "--role", "admin")
    token = stack.manage("add_token", "operator", "--scope", "review").splitlines()[-1]
    killed, order = threading.Event(), iter(range(10_000))

    def script(call):
        if next(order) >= ANSWERED_BEFORE_THE_KILL:
            killed.wait()
        return answer_what_the_skill_knows(call)

    model.script, keys = script, [f"h{number}" for number in range(CASES)]
    with httpx2.Client(
        base_url=f"{stack.url}/api/v1/projects/default/", headers={"Authorization": f"Bearer {token}"}
    ) as api:
        api.post("endpoints/", json={"name": "m", "base_url": model.url, "model": "m", "concurrency": CONCURRENCY})
        api.post("skills/support/versions/", json={"files": {"SKILL.md": skill_md(" ".join(keys))}})
        api.post("skills/support/cases/", json={"cases": [case(key, "holdout") for key in keys]})
        evaluation = "evaluations/{id}/".format(
            **api.post("skills/support/versions/1/evaluate/", json={"endpoint": "m"}).json()
        )
        wait_for(lambda: len(model.calls) == ANSWERED_BEFORE_THE_KILL + CONCURRENCY, "calls to be in flight")
        assert api.get(evaluation).json()["progress"]["done"] == ANSWERED_BEFORE_THE_KILL

        os.kill(stack.worker_pid(), signal.SIGKILL)
        killed.set()

        wait_for(lambda: api.get(evaluation).json()["status"] == "done", "the evaluation to finish")
        api.post("skills/support/versions/1/look-early/")
        holdout, results = api.get(evaluation).json()["holdout"], api.get(f"{evaluation}cases/").json()["results"]
        finishes = api.get("audit/", params={"action": "version.finish"}).json()["count"]

    assert (holdout["n"], holdout["wins"], finishes) == (CASES, CASES, 1)
    assert [len(result["trials"]) for result in results] == [2] * CASES
    # Only the calls that were in flight are made again.
    asked = Counter(Counter((call.system, call.question) for call in model.calls).values())
    assert asked == {1: 2 * CASES - CONCURRENCY, 2: CONCURRENCY}
    assert "holds" in stack.manage("verify_audit")
