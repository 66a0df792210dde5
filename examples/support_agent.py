"""A support agent that takes its instructions from MemoryHub, and reports how each conversation went.

It needs only `memoryhub-client`. README.md says how to run it.
"""

import argparse
import os
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import httpx2

from memoryhub.client import Client, MemoryHubError

RETRY_SECONDS = 5


@dataclass(frozen=True)
class Reply:
    text: str
    model: str
    usage: dict[str, int] | None
    latency_ms: int | None


@dataclass(frozen=True)
class ChatModel:
    """A model behind any OpenAI-compatible endpoint."""

    api: httpx2.Client
    name: str

    def reply(self, instructions: str, question: str) -> Reply:
        started = time.monotonic()
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
        completion = self._complete({"model": self.name, "messages": messages})
        used = completion.get("usage")
        return Reply(
            text=completion["choices"][0]["message"]["content"] or "",
            model=self.name,
            usage={"input_tokens": used["prompt_tokens"], "output_tokens": used["completion_tokens"]} if used else None,
            latency_ms=round((time.monotonic() - started) * 1000),
        )

    def _complete(self, request: dict[str, Any], tries: int = 6) -> Any:
        response = self.api.post("chat/completions", json=request, timeout=600)
        if response.status_code in (429, 503) and tries > 1:  # It is busy, or still loading.
            time.sleep(RETRY_SECONDS)
            return self._complete(request, tries - 1)
        if response.is_error:
            raise httpx2.HTTPError(f"HTTP {response.status_code}: {response.text[:300]}")
        return response.json()


@dataclass(frozen=True)
class SupportAgent:
    hub: Client
    ask_model: Callable[[str, str], Reply]

    def answer(self, question: str, *, skill_name: str, customer: str, run_id: str) -> str:
        # Resolved each time, so that a rollback arrives at once. The subject keeps a customer on one arm of a canary.
        skill = self.hub.resolve(skill_name, subject=customer)
        instructions = skill.fill(customer=customer)
        reply = self.ask_model(instructions, question)
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": question},
            {"role": "assistant", "content": reply.text},
        ]
        self.hub.report(
            run_id,
            messages,
            subject=customer,
            # Ties the run, and its outcome, to the version that this customer was given.
            exposure=skill.exposure,
            model=reply.model,
            usage=reply.usage,
            latency_ms=reply.latency_ms,
        )
        return reply.text

    def record_outcome(self, run_id: str, *, helped: bool) -> None:
        """Whenever it becomes known, which may be days later."""
        self.hub.report_outcome(run_id=run_id, success=helped)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Answer a customer's question, and report it to MemoryHub.")
    parser.add_argument("question")
    parser.add_argument("--skill", default="shop-support", help="default: %(default)s")
    parser.add_argument("--customer", default="customer-1", help="default: %(default)s")
    parser.add_argument("--base-url", default="http://127.0.0.1:8001/v1", help="the model's; default: %(default)s")
    parser.add_argument("--model", default="SmolLM2-360M-Instruct", help="default: %(default)s")
    options = parser.parse_args(arguments)

    key = os.environ.get("MODEL_API_KEY") or "none"
    api = httpx2.Client(base_url=options.base_url, headers={"Authorization": f"Bearer {key}"})
    run_id = str(uuid.uuid4())
    try:
        with api, Client() as hub:
            agent = SupportAgent(hub, ChatModel(api, options.model).reply)
            print(agent.answer(options.question, skill_name=options.skill, customer=options.customer, run_id=run_id))
            print("Did that help? [y/n, or Enter to leave it unknown] ", end="", flush=True)
            if (verdict := sys.stdin.readline().strip().lower()) in ("y", "yes", "n", "no"):
                agent.record_outcome(run_id, helped=verdict.startswith("y"))
            # Reports wait out an outage in memory, and this program is about to end. A `cache_file` would keep them.
            hub.flush()
    except httpx2.HTTPError as error:
        sys.exit(f"The model at {options.base_url} did not answer. {error}")
    except (MemoryHubError, ValueError) as error:
        sys.exit(str(error))
    print(f"Reported as run {run_id}.")


if __name__ == "__main__":
    main()
