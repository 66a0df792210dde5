import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone

import pytest

from memoryhub.accounts.models import Scope
from memoryhub.client import APIError, AsyncClient, Client
from memoryhub.memory.models import Extraction, Memory
from tests.client.conftest import token_of
from tests.memory.writes import said
from tests.support.model import Raw


def test_an_agent_remembers_recalls_and_doubts(connect):
    hub, midnight = connect(), datetime(2099, 1, 1, tzinfo=timezone(timedelta(hours=8)))
    tea = hub.remember(
        "Likes\ntea", type="assertion", source="agent", scope="user", subject="ann",
        occurred_at="2025-03-04", expires_at=midnight,
    )  # fmt: skip
    hub.remember_all([said("No nuts", type="constraint", conditions="on flights", occurred_at="2025-01-02")])

    found = hub.recall("tea", subject="ann")
    assert (tea.status, tea.type, Memory.objects.get(id=tea.id).expires_at) == ("active", "belief", midnight)
    assert (
        found.text
        == "- No nuts (constraint, 2025-01-02, when: on flights)\n- Likes tea (belief, 2025-03-04, unconfirmed)"
    )
    hub.flag(tea.id, "stale")
    assert hub.recall("tea", subject="ann").memories[0].score < found.memories[0].score

    hub.describe_subject("ann", opted_out=True)
    assert not hub.recall("tea", subject="ann")


def test_an_agent_hands_a_task_over_and_asks_for_an_extraction(connect):
    hub = connect()
    hub.remember_all([said("Swap the jacket", scope="task", thread="t", key="goal")])
    hub.report("chat", [{"role": "user", "content": "Hello"}], subject="ann")
    hub.extract("chat")

    assert [goal.content for goal in hub.hand_over("t", subject="ann").goals] == ["Swap the jacket"]
    assert Extraction.objects.get().status == "running"


def test_recall_has_no_fallback_for_an_outage(connect, relay):
    hub = connect()
    hub.remember_all([said("Likes tea")])
    assert hub.recall("tea", subject="ann")
    relay.answer(Raw(503))

    with pytest.raises(APIError):
        hub.recall("tea", subject="ann")


def test_remembering_what_was_recalled_stores_nothing_new(connect):
    hub = connect()
    hub.remember_all([said("Likes tea (green)"), said("No tea", type="constraint", conditions="at night (late)")])
    hub.remember_all([said("Brews tea", source="agent")])

    results = {hub.remember_all([said(hub.recall("tea", subject="ann").text)])[0].status for _ in range(2)}
    hub.remember_all([said(hub.recall("tea", subject="ann").text + "\nHas a cat")])

    assert (results, Memory.objects.count(), Memory.objects.first().content) == ({"declined"}, 4, "Has a cat")


def test_an_app_awaits_the_same_calls_to_correct_forget_and_erase(team, relay):
    token = token_of(team.agent, Scope.SUBJECTS)

    async def app():
        async with AsyncClient(relay.url, token, "default") as hub:
            await hub.remember_all([said(f"Order {number}", tags=["shop"]) for number in range(120)])
            first, second, *rest = await hub.memories("ann")
            corrected = await hub.correct(first.id, subject="ann", content="Likes tea")
            await hub.forget(second.id, subject="ann")
            found = await hub.recall("tea", subject="ann", as_of=date(2999, 1, 1), tags=["shop"])
            return len(rest), corrected, found, await hub.erase("ann", reason="Asked")

    with ThreadPoolExecutor(1) as pool:
        others, corrected, found, receipt = pool.submit(asyncio.run, app()).result()

    assert (others, [each.id for each in found], receipt.counts["memories"]) == (118, [corrected.id], 119)
    assert str(replace(corrected, outdated=True)).endswith(", outdated)")
    assert {name for name in vars(Client) if name[0] != "_"} <= vars(AsyncClient).keys()
