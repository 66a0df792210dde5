"""Made-up customers put questions to the example agent, which reports to the running site as any agent would."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import httpx2
from django.conf import settings
from django.db.models import Q

from memoryhub.accounts import tokens
from memoryhub.accounts.models import Project, Scope, Token
from memoryhub.client import Client
from memoryhub.llm.builtin import MODEL_NAME
from memoryhub.ops.demo import accounts, delivery, shop
from memoryhub.ops.demo.policies import Policy
from memoryhub.runs.storing import id_hash
from skills.models import Use

# A wheel carries `examples` inside the package; a checkout keeps it beside it.
if TYPE_CHECKING or settings.ASSETS != settings.PACKAGE:
    from examples.support_agent import ChatModel, Reply, SupportAgent
else:
    from memoryhub.examples.support_agent import ChatModel, Reply, SupportAgent

CUSTOMERS = 300
TOKEN_NAME = "Demo traffic"


@dataclass(frozen=True)
class Visit:
    """One made-up customer's question, and the shop policy that a right answer states."""

    customer: str
    run_id: str
    skill_name: str
    question: str
    policy: Policy
    # Some customers never say whether they were helped, which leaves runs for a person to mark.
    is_silent: bool = False
    # Others complain of a wrong answer, and the shop's staff note the right one.
    is_corrected: bool = False


def complaints() -> Iterator[Visit]:
    """A visit for each policy that has changed. Staff correct its wrong answer, which gives the demo a lesson."""
    for number, (topic, question) in enumerate(shop.COMPLAINTS.items(), start=CUSTOMERS + 1):
        customer, policy = f"demo-customer-{number}", shop.POLICIES[topic]
        yield Visit(customer, f"demo-complaint-{topic}", shop.SKILL_NAME, question, policy, is_corrected=True)


def visits() -> Iterator[Visit]:
    """The demo's ordinary visits. They are the same at each start, so that one can go on where the last stopped."""
    dice = random.Random(0)
    for number in range(1, CUSTOMERS + 1):
        skill = shop if dice.random() < 0.15 else delivery
        question, policy = dice.choice([*skill.CUSTOMER_QUESTIONS.items()])
        is_silent = dice.random() < 0.05
        yield Visit(f"demo-customer-{number}", f"demo-chat-{number}", skill.SKILL_NAME, question, policy, is_silent)


def make_traffic(url: str, planned: Sequence[Visit], *, report: Callable[[str], None]) -> None:
    """Have the example agent answer the visits still to do, and send its runs to `url`. `report` gets progress."""
    _revoke_tokens()  # A start that was killed could not.
    project = Project.objects.get(slug=accounts.SLUG)
    if not (waiting := _waiting(project, planned)):
        return
    api = httpx2.Client(base_url=settings.BUILTIN_MODEL_URL, transport=httpx2.HTTPTransport(retries=5))
    with api, _token() as token, Client(url, token, accounts.SLUG, timeout=60) as hub:
        agent = SupportAgent(hub, _once_each(ChatModel(api, MODEL_NAME).reply))
        for served, visit in enumerate(waiting, start=len(planned) - len(waiting) + 1):
            answer = _earlier_answer(visit, project) or agent.answer(
                visit.question, skill_name=visit.skill_name, customer=visit.customer, run_id=visit.run_id
            )
            helped = visit.policy.is_stated_in(answer)
            if visit.is_corrected and not helped:
                hub.report_outcome(run_id=visit.run_id, success=False, feedback=visit.policy.fact)
            elif not visit.is_silent:
                agent.record_outcome(visit.run_id, helped=helped)
            if served % 50 == 0 or served == len(planned):
                report(f"{served} customers so far")
        hub.flush()


def _waiting(project: Project, planned: Sequence[Visit]) -> list[Visit]:
    """Those after the last finished visit. A use outlives its run, so a run that was deleted does not come back."""
    by_key = {id_hash(project, visit.run_id): visit for visit in planned}
    silent = [key for key, visit in by_key.items() if visit.is_silent]
    uses = Use.objects.filter(Q(key__in=by_key, success__isnull=False) | Q(key__in=silent))
    finished = set(uses.values_list("key", flat=True))
    served = max((place for place, key in enumerate(by_key, start=1) if key in finished), default=0)
    return [*by_key.values()][served:]


def _earlier_answer(visit: Visit, project: Project) -> str | None:
    """A start may have stopped between a run and its outcome. The answer to grade is then the one on record."""
    run = project.runs.filter(id_hash=id_hash(project, visit.run_id)).first()
    return run.messages[-1]["content"] if run else None


def _once_each(ask_model: Callable[[str, str], Reply]) -> Callable[[str, str], Reply]:
    """The built-in model gives one prompt one reply, so reuse it. A reused reply has no latency to report."""
    replies: dict[tuple[str, str], Reply] = {}

    def ask(instructions: str, question: str) -> Reply:
        if known := replies.get((instructions, question)):
            return replace(known, latency_ms=None)
        return replies.setdefault((instructions, question), ask_model(instructions, question))

    return ask


@contextmanager
def _token() -> Iterator[str]:
    """Its secret is only ever in this process's memory."""
    owner, admin = accounts.actor(accounts.AGENT).account, accounts.actor(accounts.ADMIN)
    try:
        yield tokens.issue_token(owner, name=TOKEN_NAME, scope=Scope.WRITE, days=1, actor=admin)[1]
    finally:
        _revoke_tokens()


def _revoke_tokens() -> None:
    for token in Token.objects.filter(user__username=accounts.AGENT, name=TOKEN_NAME, revoked_at=None):
        tokens.revoke_token(token, actor=accounts.actor(accounts.ADMIN))
