"""Agents against the real launcher, web server and worker, with nobody at the dashboard."""

import json

import httpx2
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.support.stack import wait_for
from tests.support.team import case, skill_md


@pytest.mark.stack
def test_a_harmful_canary_is_quarantined_and_a_stock_exporter_delivers_a_trace(stack, model):
    headers = {}
    for name, role, scope in (("operator", "admin", "review"), ("bot", "agent", "write")):
        stack.manage("add_user", name, "--role", role)
        headers[name] = {"Authorization": f"Bearer {stack.manage('add_token', name, '--scope', scope).strip()}"}
    base, v2 = f"{stack.url}/api/v1/projects/default/", "skills/support/versions/2/"
    with (
        httpx2.Client(base_url=base, headers=headers["operator"]) as admin,
        httpx2.Client(base_url=base, headers=headers["bot"]) as bot,
    ):
        admin.post("endpoints/", json={"name": "m", "base_url": model.url, "model": "m"})
        bot.post("skills/support/versions/", json={"files": {"SKILL.md": skill_md("Knows s0")}})
        admin.post("adoptions/", json={"versions": [{"skill": "support", "number": 1}], "reason": "In use."})
        admin.post("skills/support/cases/", json={"cases": [case("s0", "safety")]})
        bot.post("skills/support/versions/", json={"files": {"SKILL.md": skill_md("Knows s0 and more")}})
        admin.post(f"{v2}evaluate/", json={"endpoint": "m"})
        wait_for(lambda: admin.get(v2).json()["state"] == "candidate", "the evaluation")
        admin.post(f"reviews/{admin.post(f'{v2}review/').json()['id']}/lock/")
        admin.post(f"{v2}approve/", json={"reason": "Try it.", "waive": ["probes", "holdout", "preference"]})

        def served(percent=None):
            if percent:
                assert admin.post(f"{v2}canary/", json={"percent": percent, "reason": "Ramp."}).status_code == 200
            return [bot.get("skills/support/resolve/", params={"subject": subject}).json() for subject in range(150)]

        at_10, at_25 = served(10), served(25)
        assert {(few["version"], more["version"]) for few, more in zip(at_10, at_25, strict=True)} == {
            (1, 1),
            (1, 2),
            (2, 2),
        }

        for each in at_25:
            bot.post("outcomes/", json={"outcomes": [{"exposure": each["exposure"], "success": each["version"] == 1}]})

        assert {each["version"] for each in served()} == {1}
        [entry] = admin.get("audit/", params={"action": "version.condemn"}).json()["results"]
        assert (entry["actor"], entry["from_state"], entry["to_state"]) == ("MemoryHub", "canary", "quarantined")

        provider = TracerProvider()
        exporter = OTLPSpanExporter(f"{base}otlp/v1/traces", headers=headers["bot"], compression=Compression.Gzip)
        provider.add_span_processor(SimpleSpanProcessor(exporter))  # So each span is a request of its own.
        tracer = provider.get_tracer("agent")
        root = {
            "gen_ai.operation.name": "invoke_agent",
            "memoryhub.exposure": at_10[0]["exposure"],
            "memoryhub.success": True,
        }
        chat = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 12} | {
            f"gen_ai.{side}.messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
            for side, role, text in (("input", "user", "I am a@example.org"), ("output", "assistant", "Hello"))
        }
        with (
            tracer.start_as_current_span("agent", attributes=root),
            tracer.start_as_current_span("chat", attributes=chat),
        ):
            pass
        provider.shutdown()

        streamed = iter([b'{"outcomes"', b": []}"])
        assert bot.post("outcomes/", content=streamed, headers={"Content-Type": "application/json"}).status_code == 200

        [listed] = admin.get("trajectories/").json()["results"]
        run = admin.get(f"trajectories/{listed['id']}/").json()

    assert "DEBUG" not in stack.output()
    assert [(step["role"], step["content"]) for step in run["messages"]] == [
        ("user", "I am [email]"),
        ("assistant", "Hello"),
    ]
    assert (run["success"], run["input_tokens"], run["uses"][0]["version"]) == (True, 12, at_10[0]["version"])
