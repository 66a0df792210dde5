"""The calls that an agent or a CI job makes."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlsplit

from memoryhub.client.errors import APIError, MemoryHubError
from memoryhub.client.offline.cache import Cache, Question
from memoryhub.client.offline.outage import Outage
from memoryhub.client.offline.outbox import Outbox
from memoryhub.client.results import (
    Campaign,
    Estimate,
    Evaluation,
    Experience,
    Gate,
    Handover,
    Imported,
    Intake,
    KeptNote,
    Memory,
    Recalled,
    Receipt,
    Refused,
    Release,
    Served,
    Skill,
    Version,
    Written,
    parse,
)
from memoryhub.client.transport import Transport, without_none

POLL_SECONDS = 2.0


class Client:
    """One project on one server. Threads may share it.

    `url`, `token` and `project` default to MEMORYHUB_URL, MEMORYHUB_TOKEN and MEMORYHUB_PROJECT (or "default").
    `resolve` reuses an answer for `max_age` seconds, so a rollback takes that long to arrive.
    In an outage, up to `outbox_size` reports wait to be sent: in `cache_file` if there is one, or else in memory.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        project: str | None = None,
        *,
        max_age: float = 0,
        cache_size: int = 1000,
        cache_file: str | os.PathLike[str] | None = None,
        outbox_size: int = 10_000,
        timeout: float = 10,
        retries: int = 3,
    ) -> None:
        url = url or os.environ.get("MEMORYHUB_URL", "")
        token = (token or os.environ.get("MEMORYHUB_TOKEN", "")).strip()
        project = project or os.environ.get("MEMORYHUB_PROJECT") or "default"
        self.api = Transport(url, token, project, timeout=timeout, retries=retries)
        file = Path(cache_file) if cache_file else None
        self._cache = Cache(file, owner=self.api.url + token, size=cache_size)
        self._outage = Outage(probe=partial(self.api.get, ""))
        self._outbox = Outbox(file, self.api, self._outage, size=outbox_size, timeout=timeout)
        self._max_age = max_age

    def __repr__(self) -> str:
        return f"<Client {self.api.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Try to send the reports that wait, and end the client."""
        self._outbox.close()
        self._outage.close()
        self.api.close()
        self._cache.close()

    # Serving

    def resolve(self, name: str, subject: str | None = None, version: int | None = None) -> Skill:
        """The version to use for a subject. During an outage it is the last one known, marked `stale`."""
        question = Question(name, subject or None, version)
        if skill := self._cache.get(question, max_age=self._max_age):
            return _used_again(skill)
        return self._outage.answer(
            skill_path(name), partial(self._resolve, question), partial(self._last_known, question)
        )

    def _resolve(self, question: Question) -> Skill:
        skill, live = self._ask(question), Question(question.name)
        # A subject's answer may be a canary's, and does not say so. Others can fall back only to the live version.
        may_be_a_canary = question.subject and question.version is None
        if may_be_a_canary and not ((known := self._cache.get(live)) and known.version == skill.version):
            with suppress(MemoryHubError):
                self._ask(live)
        return skill

    def _ask(self, question: Question) -> Skill:
        name, subject, version = question
        asked_at = time.time()
        try:
            skill = parse(Skill, self.api.get(f"{skill_path(name)}/resolve/", subject=subject, version=version))
        except APIError as error:
            if error.status == 404:
                self._cache.forget(name, version)
            elif error.status in (401, 403):
                self._cache.forget()
            raise
        self._cache.put(question, skill, asked_at=asked_at)
        return skill

    def _last_known(self, question: Question) -> Skill | None:
        if own := self._cache.get(question):
            return replace(_used_again(own), stale=True)
        if (live := self._cache.get(Question(question.name))) and question.version in (None, live.version):
            return replace(live, stale=True, exposure=None)
        return None

    def harness(self, subject: str | None = None) -> list[Served]:
        """Every live component for a subject, without files. In an outage, the last live ones, marked `stale`."""
        return self._outage.answer("harness", partial(self._harness, subject), self._last_known_harness)

    def _last_known_harness(self) -> list[Served]:
        return [Served.from_json(each | {"stale": True, "exposure": None}) for each in self._cache.harness() or ()]

    def _harness(self, subject: str | None) -> list[Served]:
        components = self._ask_harness(subject)
        # As in `resolve`: a subject's answer may hold a canary, and nobody falls back to that.
        if subject and not self._cache.has_harness(components):
            with suppress(MemoryHubError):
                self._ask_harness(None)
        return [Served.from_json(each) for each in components]

    def _ask_harness(self, subject: str | None) -> list[dict[str, Any]]:
        asked_at = time.time()
        try:
            components: list[dict[str, Any]] = self.api.get("harness/", subject=subject or None)["components"]
        except APIError as error:
            if error.status in (401, 403):
                self._cache.forget()
            raise
        if not subject:
            self._cache.put_harness(components, asked_at=asked_at)
        return components

    # Reporting

    def report(
        self,
        /,
        run_id: str,
        messages: Sequence[Mapping[str, Any]],
        *,
        subject: str | None = None,
        exposure: str | Sequence[str] | None = None,
        success: bool | None = None,
        **fields: Any,
    ) -> Intake:
        """Send a run, as OpenAI chat messages. `fields` are its others, such as `task`, `feedback` and `usage`.

        In an outage it waits in the outbox, and counts as `queued`.
        """
        run = {"id": run_id, "messages": messages, "subject": subject, "exposure": exposure, "success": success}
        reply = self._outbox.send("trajectories", without_none(run | fields))
        return Intake(0, 0, 0, queued=1) if reply is None else parse(Intake, reply)

    def report_file(
        self, path: str | os.PathLike[str], *, skill: str | None = None, version: int | None = None
    ) -> Intake:
        """Send the runs in a file, and attach them to any `skill`. It raises in an outage: the file keeps them."""
        file, target = Path(path), without_none({"skill": skill, "version": version})
        return parse(
            Intake, self.api.post("trajectories/", files={"file": (file.name, file.read_bytes())}, data=target)
        )

    def report_outcome(
        self,
        *,
        run_id: str | None = None,
        exposure: str | None = None,
        success: bool | None = None,
        safety_incident: bool = False,
        feedback: str | None = None,
    ) -> None:
        """Say how things went: for a run that was sent, or for an exposure alone. In an outage it waits."""
        about = {"trajectory": run_id, "exposure": exposure}
        outcome = {"success": success, "safety_incident": safety_incident, "feedback": feedback}
        self._outbox.send("outcomes", without_none(about | outcome))

    def waiting(self) -> int:
        """How many runs and outcomes are in the outbox, yet to be sent."""
        return self._outbox.waiting()

    def flush(self) -> None:
        """Send all that waits in the outbox now. In an outage this raises, and the reports go on waiting."""
        self._outbox.flush()

    def take_refused(self) -> list[Refused]:
        """Remove and return the reports that the server refused after they had waited, oldest first."""
        return self._outbox.take_refused()

    # Memory

    def remember(self, /, content: str, *, type: str, source: str, scope: str, **fields: Any) -> Written:
        """Write one memory entry. `fields` are its others, such as `subject`, `key` and `expires_at`."""
        return self.remember_all([{"content": content, "type": type, "source": source, "scope": scope, **fields}])[0]

    def remember_all(self, entries: Iterable[Mapping[str, Any]]) -> list[Written]:
        """Write up to 1,000 memory entries, all or none. A `datetime` with no zone is taken as local time."""
        memories = [_as_json(entry) for entry in entries]
        return [parse(Written, each) for each in self.api.post("memories/", json={"memories": memories})["memories"]]

    def recall(
        self, /, query: str, *, subject: str | None = None, run_id: str | None = None, **options: Any
    ) -> Recalled:
        """What is known that bears on a query.

        `options` are `thread`, `limit`, `budget`, `level`, `as_of`, `min_relevance`, `tags` and `metadata`.
        Nothing is cached, even for an outage: an entry may have been deleted since.
        """
        ask = {"query": query, "subject": subject, "trajectory": run_id, **_as_json(options)}
        reply = self.api.post("memories/recall/", json=without_none(ask))
        entries = _entries(reply, "core", "constraints", "memories")
        return Recalled(**entries, left_out=len(reply["left_out"]), lacking=tuple(reply.get("lacking", ())))

    def memories(self, subject: str, *, status: str | None = None) -> list[Memory]:
        """List a subject's entries, newest first. This and the next three take a token with the `subjects` scope."""
        ask, page, entries = without_none({"subject": subject, "status": status}), "", []
        while True:
            reply = self.api.post(f"subject-memory/entries/?{page}", json=ask)
            entries += [parse(Memory, entry) for entry in reply["results"]]
            if not reply["next"]:
                return entries
            page = urlsplit(reply["next"]).query

    def correct(self, /, memory_id: str, *, subject: str, **changes: Any) -> Memory:
        """Correct a subject's entry. `changes` are `content`, `conditions`, `expires_at` and so on."""
        correction = {"subject": subject, "id": memory_id, **_as_json(changes)}
        return parse(Memory, self.api.post("subject-memory/correct/", json=correction))

    def forget(self, *memory_ids: str, subject: str, reason: str = "") -> None:
        """Delete some of a subject's entries for good, all or none."""
        self.api.post("subject-memory/forget/", json={"subject": subject, "ids": memory_ids, "reason": reason})

    def erase(self, subject: str, *, reason: str) -> Receipt:
        """Delete all that the project holds of a subject, their runs included."""
        return parse(Receipt, self.api.post("subject-memory/erase/", json={"subject": subject, "reason": reason}))

    def hand_over(self, thread: str, *, subject: str | None = None, run_id: str | None = None) -> Handover:
        """Fetch a thread's goals, decisions, commitments, constraints and notes, for the agent that takes it over."""
        ask = {"thread": thread, "subject": subject, "trajectory": run_id}
        reply = self.api.post("memories/handover/", json=without_none(ask))
        return Handover(**_entries(reply, "goals", "decisions", "commitments", "constraints", "notes"))

    def experience(
        self, /, task: str, *, subject: str | None = None, run_id: str | None = None, **options: Any
    ) -> Experience:
        """What the live memory architecture recalls for a task. `options` are `thread` and `has_tools`."""
        ask = {"task": task, "subject": subject, "trajectory": run_id, **options}
        return parse(Experience, self.api.post("experience/recall/", json=without_none(ask)))

    def learn(self, /, task: str, *, scope: str, run_id: str | None = None, **fields: Any) -> list[KeptNote]:
        """Have the live memory architecture keep a finished task.

        `fields` are `success`, `answer`, `expected`, `feedback`, `calls`, `subject` and `thread`.
        """
        episode = {"task": task, "scope": scope, "trajectory": run_id, **fields}
        return [parse(KeptNote, each) for each in self.api.post("experience/", json=without_none(episode))["notes"]]

    def flag(self, memory_id: str, kind: str) -> None:
        """Report a memory entry as "stale", "wrong_scope" or "unreliable"."""
        self.api.post(f"memories/{quote(memory_id, safe='')}/feedback/", json={"kind": kind})

    def describe_subject(
        self, subject: str, *, aliases: Sequence[str] = (), opted_out: bool | None = None, time_zone: str | None = None
    ) -> None:
        """Pass on a subject's email addresses and phone numbers, their time zone, or their choice to opt out."""
        self.api.post(
            "subjects/", json={"subject": subject, "aliases": aliases, "opted_out": opted_out, "time_zone": time_zone}
        )

    def extract(self, run_id: str, *, subject: str | None = None, endpoint: str | None = None) -> None:
        """Have a model read a reported run for things to remember. It works in the background."""
        ask = {"trajectory": run_id, "subject": subject, "endpoint": endpoint}
        self.api.post("extractions/", json=without_none(ask))

    # Versions

    def skill_names(self) -> list[str]:
        return [skill["name"] for skill in self.api.get_all("skills/")]

    def former_names(self) -> dict[str, str]:
        """The present name of each renamed skill, by its former ones."""
        return {old: skill["name"] for skill in self.api.get_all("skills/") for old in skill["former_names"]}

    def versions(self, name: str) -> list[Version]:
        """List a skill's versions, newest first."""
        return [parse(Version, version) for version in self.api.get_all(f"{skill_path(name)}/versions/")]

    def submit(self, /, name: str, archive: bytes, *, note: str = "", proposed: bool = False, **origin: Any) -> Version:
        """Make a draft of a zip, a tar.gz or a lone SKILL.md. Set `proposed` if a model wrote it.

        `origin` is its git `branch` and, from a ci account, its commits' `authors`.
        """
        fields = {"note": note, "proposed": proposed, **origin}
        reply = self.api.post(f"{skill_path(name)}/versions/", files={"file": (name, archive)}, data=fields)
        return parse(Version, reply)

    def make_release(self, /, versions: Mapping[str, int], *, remove: Sequence[str] = (), **fields: Any) -> Release:
        """Put versions, by skill, and removals in a release. A step on any of its versions then moves them all."""
        named = [{"skill": name, "number": number} for name, number in versions.items()]
        return Release.from_json(self.api.post("releases/", json={"versions": named, "remove": remove, **fields}))

    def release(self, number: int) -> Release:
        return Release.from_json(self.api.get(f"releases/{number:d}/"))

    def suggest(self, files: Mapping[str, str], *, reason: str, runs: Sequence[str] = ()) -> str:
        """Suggest a guardrail for a person to adopt, with the ids of runs that support it. Returns its id."""
        return str(self.api.post("suggestions/", json={"files": dict(files), "reason": reason, "runs": runs})["id"])

    def import_repository(self, /, archive: bytes, *, note: str = "", **choices: Any) -> list[Imported]:
        """Make drafts of the instructions, rules, subagents and skills in a zip or tar.gz.

        `choices` are `preview`, and for parts whose names clash `rename` (new names by source), `skip` and `update`.
        """
        fields = choices | {"note": note, "rename": json.dumps(choices.get("rename", {}))}
        reply = self.api.post("harness/import/", files={"file": ("repository", archive)}, data=fields)
        return [
            parse(Imported, part | {"version": part["version"] and parse(Version, part["version"])})
            for part in reply["parts"]
        ]

    def download(self, name: str, version: int) -> bytes:
        """A zip of the version's files. An agent's token gets no `evals/`."""
        return self.api.get_bytes(f"{version_path(name, version)}/download/")

    # Evaluating

    def estimate(self, name: str, version: int, *, endpoint: str | None = None) -> Estimate:
        """What evaluating the version should cost. It starts nothing."""
        return parse(Estimate, self.api.get(f"{version_path(name, version)}/estimate/", endpoint=endpoint))

    def evaluate(self, name: str, version: int, *, endpoint: str | None = None) -> Evaluation:
        """Start the version's evaluation. If it has one that stands, return that, resumed if it was incomplete.

        One on another endpoint than was asked for is never returned. The server then starts a new one, or says why not.
        """
        found = self.api.get(f"{version_path(name, version)}/")
        is_due = found["state"] == "draft" or found["stale"] or found["is_unevaluated"] or not found["evaluation"]
        evaluation = None if is_due else self._evaluation(found["evaluation"])
        if evaluation is None or endpoint not in (None, evaluation.endpoint):
            started = self.api.post(
                f"{version_path(name, version)}/evaluate/", json=without_none({"endpoint": endpoint})
            )
            return self._evaluation(started["id"])
        if evaluation.status != "incomplete":
            return evaluation
        self.api.post(f"evaluations/{evaluation.id}/resume/")
        return self._evaluation(evaluation.id)

    def dry_run(self, name: str, version: int, *, endpoint: str | None = None) -> Evaluation:
        """Start a dry run of the version on its train cases. It changes no state."""
        started = self.api.post(f"{version_path(name, version)}/trial/", json=without_none({"endpoint": endpoint}))
        return self._evaluation(started["id"])

    def wait(self, evaluation: Evaluation, *, timeout: float = 3600) -> Evaluation:
        """Poll an evaluation, through any outage, until it is done, incomplete or cancelled. Raises TimeoutError."""
        deadline = time.monotonic() + timeout
        while evaluation.pending:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(
                    f"The evaluation of {evaluation.skill} v{evaluation.version} was last seen {evaluation.status}, "
                    f"and did not finish in {timeout:g} s. Check that a worker is up, and wait again."
                )
            time.sleep(min(POLL_SECONDS, left))
            try:
                evaluation = self._evaluation(evaluation.id)
            except MemoryHubError as error:
                if not error.is_outage:
                    raise
        return evaluation

    def _evaluation(self, evaluation_id: str) -> Evaluation:
        reply = self.api.get(f"evaluations/{evaluation_id}/")
        # Read second, so that a finished evaluation is never paired with the state from before it finished.
        state = self.api.get(f"{version_path(reply['skill'], reply['version'])}/")["state"]
        gates = None if reply["gates"] is None else tuple(parse(Gate, gate) for gate in reply["gates"])
        return parse(Evaluation, reply | {"version_state": state, "gates": gates})

    # Campaigns

    def plan_campaign(self, /, name: str, method: str, **settings: Any) -> Campaign:
        """Plan a campaign without starting it. `settings` are `solver`, `proposer`, `rounds`, `token_budget` etc."""
        plan = without_none({"skill": name, "method": method, **settings})
        return parse(Campaign, self.api.post("campaigns/", json=plan))

    def campaign(self, campaign_id: str, action: str | None = None) -> Campaign:
        """Fetch a campaign, after any `action`: "start", "pause", "resume", "conclude", "cancel" or "send"."""
        path = f"campaigns/{quote(campaign_id, safe='')}/"
        return parse(Campaign, self.api.post(f"{path}{quote(action, safe='')}/") if action else self.api.get(path))


def _as_json(fields: Mapping[str, Any]) -> dict[str, Any]:
    zoned = {name: value.astimezone() if isinstance(value, datetime) else value for name, value in fields.items()}
    return {name: value.isoformat() if isinstance(value, date) else value for name, value in zoned.items()}


def _entries(reply: Mapping[str, Any], *sections: str) -> dict[str, tuple[Memory, ...]]:
    return {section: tuple(parse(Memory, entry) for entry in reply[section]) for section in sections}


def _used_again(kept: Skill) -> Skill:
    """Give a kept answer an exposure of its own, since outcomes for one exposure replace each other."""
    return replace(kept, exposure=kept.exposure and f"{kept.exposure}.{secrets.token_urlsafe(9)}")


def skill_path(name: str) -> str:
    return f"skills/{quote(name, safe='')}"


def version_path(name: str, number: int) -> str:
    return f"{skill_path(name)}/versions/{number:d}"
