import threading

import httpx2
import pytest
from django.conf import settings

from tests.support.stack import wait_for
from tests.support.team import case, skill_md

WORKER_THREADS = 8


@pytest.mark.stack
@pytest.mark.slow
def test_endpoints_that_hang_hold_up_neither_a_webhook_nor_another_endpoint(idle_stack, model):
    over, posted = threading.Event(), threading.Event()

    def script(call):
        if "kind" in call.body:
            posted.set()
        return "right" if call.body.get("model") != "hangs" or over.wait() else ""

    model.script = script
    idle_stack.environment |= {"MEMORYHUB_BUILTIN_URL": settings.BUILTIN_MODEL_URL, "MEMORYHUB_EMBEDDER": "off"}
    idle_stack.start()
    idle_stack.manage("add_user", "operator", "--role", "admin")
    headers = {"Authorization": f"Bearer {idle_stack.manage('add_token', 'operator', '--scope', 'review').split()[-1]}"}
    with httpx2.Client(base_url=f"{idle_stack.url}/api/v1/projects/default/", headers=headers, timeout=60) as api:

        def evaluate(name, behaviour):
            api.post("endpoints/", json={"name": name, "base_url": model.url, "model": behaviour, "timeout": 3600})
            api.post(f"skills/{name}/versions/", json={"files": {"SKILL.md": skill_md("Knows", name)}})
            api.post(f"skills/{name}/cases/", json={"cases": [case("h0", "holdout")]})
            api.post(f"skills/{name}/versions/1/evaluate/", json={"endpoint": name}).raise_for_status()

        try:
            for number in range(WORKER_THREADS):
                evaluate(f"stuck-{number}", "hangs")
            wait_for(lambda: len(model.calls) == 2 * WORKER_THREADS, "every call to hang")
            api.post("webhooks/", json={"name": "chat", "url": model.url, "kinds": ["review_wanted"]})

            evaluate("healthy", "answers")

            wait_for(posted.is_set, "the notice that the healthy one is ready for review")
            assert api.get("skills/healthy/versions/1/").json()["state"] == "candidate"
        finally:
            over.set()
