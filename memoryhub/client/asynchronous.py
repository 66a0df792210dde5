"""The client's calls, to be awaited."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from memoryhub.client.client import Client

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _awaited(
    call: Callable[Concatenate[Client, Arguments], Result],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(call)
    async def method(self: "AsyncClient", /, *args: Arguments.args, **options: Arguments.kwargs) -> Result:
        return await asyncio.to_thread(call, self.blocking, *args, **options)

    return method


class AsyncClient:
    """A `Client` for asyncio, with the same arguments and methods.

    Each call runs in a thread, so retries, the cache and the outbox are the same. One that is cancelled still ends.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, project: str | None = None, **options: Any
    ) -> None:
        self.blocking = Client(url, token, project, **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _awaited(Client.close)
    resolve = _awaited(Client.resolve)
    harness = _awaited(Client.harness)
    report = _awaited(Client.report)
    report_file = _awaited(Client.report_file)
    report_outcome = _awaited(Client.report_outcome)
    waiting = _awaited(Client.waiting)
    flush = _awaited(Client.flush)
    take_refused = _awaited(Client.take_refused)
    remember = _awaited(Client.remember)
    remember_all = _awaited(Client.remember_all)
    recall = _awaited(Client.recall)
    memories = _awaited(Client.memories)
    correct = _awaited(Client.correct)
    forget = _awaited(Client.forget)
    erase = _awaited(Client.erase)
    hand_over = _awaited(Client.hand_over)
    experience = _awaited(Client.experience)
    learn = _awaited(Client.learn)
    flag = _awaited(Client.flag)
    describe_subject = _awaited(Client.describe_subject)
    extract = _awaited(Client.extract)
    skill_names = _awaited(Client.skill_names)
    former_names = _awaited(Client.former_names)
    versions = _awaited(Client.versions)
    submit = _awaited(Client.submit)
    make_release = _awaited(Client.make_release)
    release = _awaited(Client.release)
    suggest = _awaited(Client.suggest)
    import_repository = _awaited(Client.import_repository)
    download = _awaited(Client.download)
    estimate = _awaited(Client.estimate)
    evaluate = _awaited(Client.evaluate)
    dry_run = _awaited(Client.dry_run)
    wait = _awaited(Client.wait)
    plan_campaign = _awaited(Client.plan_campaign)
    campaign = _awaited(Client.campaign)
