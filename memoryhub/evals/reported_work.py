"""What an agent did for one case somewhere else, as its runner or a file of results tells it."""

import binascii
import io
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from memoryhub.evals.checks.actions import UNREADABLE
from memoryhub.evals.environments import LOAD_SKILL, READ_SKILL_FILE, arguments_in
from memoryhub.harness.components import file_from_json
from memoryhub.harness.folders import HARNESS_FOLDERS, SCRIPTS
from memoryhub.harness.steps import Step, StepKind
from memoryhub.lib import limits
from memoryhub.lib.budgets import budget
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files.decoding import storable
from memoryhub.lib.files.structured import as_text
from memoryhub.runs.formats import fields
from memoryhub.runs.formats.messages import FAULT, HANDICAP, SUBAGENT, Message, read_messages
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.formats.reported import ReportedRun

FIELDS = ("output", "error", "steps", "messages", "log", "files", "usage", "latency_ms")
MOST_STEPS = 2_000
MOST_FILES = 50
FILE_BYTES = 16 * limits.MIB
EXCERPT_CHARACTERS = 20_000

# No SVG, which can hold a script.
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}
_TOP = f"(?:{'|'.join(map(re.escape, HARNESS_FOLDERS))})"
_HARNESS_PATH = re.compile(rf"(?:.*/)?{_TOP}/skills(?:/([^/]*)(?:/(.*))?)?|(?:.*/)?(?:AGENTS|CLAUDE)\.md")
_HARNESS_FOLDER = re.compile(rf"(?:{_TOP}/(?:skills|agents)|{re.escape(SCRIPTS)})\b")
_READING_TOOLS = {"read", "read_file", "view", "ls", "glob", "grep"}
_SHELLS = {"bash", "shell", "shell_command", "exec_command"}
# With no operator, quoting trick or expansion, so that nothing else can ride along.
_READING_COMMAND = re.compile(
    r"""(?:cat|ls|head|tail|sed -n '?\d+,\d+p'?)(?: -n ?\d+| -\w+)*((?: (?:[\w./-]+|"[\w ./-]+"))+)"""
)


@dataclass(frozen=True)
class ProducedFile:
    path: str
    content: bytes

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def image_type(self) -> str:
        """The media type if it is an image, or nothing. It is told by the content, never by the name."""
        return next((kind for kind, start in _IMAGES.items() if re.match(start, self.content, re.DOTALL)), "")

    @cached_property
    def text(self) -> str | None:
        try:
            return None if b"\0" in self.content else self.content.decode()
        except UnicodeDecodeError:
            return None

    @property
    def excerpt(self) -> str:
        text = self.text or ""
        return text if len(text) <= EXCERPT_CHARACTERS else f"{text[:EXCERPT_CHARACTERS]}\n[The rest was cut.]"


@dataclass(frozen=True)
class Work:
    """What an agent outside MemoryHub did for one trial: its answer, steps, files and usage."""

    output: str = ""
    # Why it did not finish.
    flaw: str = ""
    # None when the agent did not say.
    steps: tuple[Step, ...] | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: int | None = None
    # What MemoryHub itself did before and after the agent's steps.
    prelude: tuple[Step, ...] = ()
    coda: tuple[Step, ...] = ()


def read_work(raw: Mapping[str, Any], *, given: Sequence[Message] = ()) -> Work:
    """Parse a report of what an agent did. A field that is given outright wins over what `messages` or a `log` show.

    `given` is the case's own conversation. If `messages` repeat it, its answers and calls are not the agent's.
    """
    told = Work()
    if raw.get("messages") is not None:
        told = work_in([ReportedRun("", _after(given, read_messages(raw["messages"])))])
    elif log := as_text(raw.get("log")):
        with located("The log"):
            told = _work_in_log(log)
    tokens = fields.tokens(raw["usage"]) if raw.get("usage") else (told.input_tokens, told.output_tokens)
    work = Work(
        output=told.output if raw.get("output") is None else as_text(raw["output"]),
        flaw=told.flaw if raw.get("error") is None else as_text(raw["error"])[:1000],
        steps=told.steps if raw.get("steps") is None else _read_steps(raw["steps"]),
        files=_read_files(raw.get("files")),
        input_tokens=tokens[0],
        output_tokens=tokens[1],
        latency_ms=fields.count(raw.get("latency_ms"), "latency_ms"),
    )
    return within_limits(work)


def work_in(runs: Sequence[ReportedRun]) -> Work:
    """The answer, steps and usage in one task's log, which holds further runs if subagents were at work."""
    notes = (message for run in runs for message in run.messages if message["role"] == "system")
    return Work(
        output="\n\n".join(answer for run in runs for answer in _answers(run.messages)),
        flaw=" ".join(note["content"] for note in notes if note.get("name") in (FAULT, HANDICAP))[:1000],
        steps=tuple(step for run in runs for step in _steps_in(run.messages)),
        input_tokens=fields.total(run.input_tokens for run in runs),
        output_tokens=fields.total(run.output_tokens for run in runs),
        latency_ms=runs[0].latency_ms,
    )


def names_the_harness(step: Step) -> bool:
    """Whether a step's arguments mention a harness folder, as when it runs a skill's script or reads it in a pipe."""
    return bool(_HARNESS_FOLDER.search(as_text(step.arguments)))


def reads_the_harness(name: str, arguments: object) -> bool:
    """Whether a call loads a skill or reads its files, so that its result is the skill's text."""
    return any(step.kind != StepKind.ACTION for step in _told_apart(Step(StepKind.ACTION, name, _arguments(arguments))))


def within_limits(work: Work) -> Work:
    """Return the work, or refuse it if it is too large or a file's path is unsafe."""
    if len(work.output.encode()) > limits.REPLY_BYTES:
        raise TooLarge(f"An output may hold at most {limits.REPLY_BYTES // limits.MIB} MiB.")
    steps = work.steps or ()
    if len(steps) > MOST_STEPS or sum(len(as_text(step.arguments)) for step in steps) > limits.RUN_BYTES:
        raise TooLarge(f"A trial may have {MOST_STEPS:,} steps, of {limits.RUN_BYTES // limits.MIB} MiB in all.")
    if len(work.files) > MOST_FILES or sum(map(len, work.files.values())) > FILE_BYTES:
        raise TooLarge(f"A trial may produce {MOST_FILES} files, of {FILE_BYTES // limits.MIB} MiB in all.")
    for path in work.files:
        if len(path.encode()) > 1000 or not path.isprintable() or {"", ".", ".."} & set(path.split("/")):
            raise Invalid(f"{path[:60]!r} cannot name a file. Use a relative path, without '..'.")
    return work


def _after(given: Sequence[Message], messages: list[Message]) -> list[Message]:
    """The user's words and a tool's are not compared, since a guardrail may have changed them."""

    def gist(message: Message) -> tuple[object, ...]:
        said = message["content"].strip() if message["role"] == "assistant" else ""
        return message["role"], said, *(call["function"]["name"] for call in message.get("tool_calls", ()))

    turns = [gist(message) for message in given if message["role"] != "system"]
    places = [place for place, message in enumerate(messages) if message["role"] != "system"][: len(turns)]
    if len(turns) < 2 or [gist(messages[place]) for place in places] != turns:
        return messages
    return [message for place, message in enumerate(messages) if place > places[-1] or message["role"] == "system"]


@budget()
def _work_in_log(log: str) -> Work:
    """A torn or stray line leaves it no fair answer, but must not hide what the other lines show was done."""
    try:
        return work_in(list(read_runs(log.encode())))
    except Invalid:
        lines = io.StringIO(log[: limits.RUN_BYTES])
        whole = "".join(line for line in lines if line.startswith("{") and isinstance(fields.unpacked(line), dict))
        with suppress(Invalid):
            return replace(work_in(list(read_runs(whole.encode()))), flaw="Part of its log could not be read.")
        raise


def _read_files(raw: object) -> dict[str, bytes]:
    try:
        return {path: file_from_json(content) for path, content in fields.mapping(raw, "files").items()}
    except (TypeError, KeyError, ValueError, binascii.Error):
        raise Invalid('Give each of `files` as text, or as {"base64": "…"}.') from None


def _read_steps(raw: object) -> tuple[Step, ...]:
    steps: list[Step] = []
    for number, each in enumerate(fields.mappings(raw, "steps"), 1):
        with located(f"Step {number}"):
            steps += _told_apart(_read_step(each))
    return tuple(steps)


def _read_step(raw: Mapping[str, Any]) -> Step:
    if (kind := raw.get("kind", StepKind.ACTION)) not in list(StepKind):
        raise Invalid(f"`kind` must be one of {', '.join(StepKind)}.")
    if not (name := fields.label(raw.get("name"), "name").strip()):
        raise Invalid("It needs a `name`.")
    return Step(
        kind=StepKind(kind),
        name=name[:200],
        arguments=_arguments(raw.get("arguments")),
        result=as_text(raw.get("result")),
        blocked=bool(fields.flag(raw.get("blocked"), "blocked")),
        fired=tuple(map(as_text, fields.listed(raw.get("fired")))),
        fits=fields.flag(raw.get("fits"), "fits"),
        state=fields.mapping(raw.get("state"), "state") or None,
    )


def _arguments(raw: object) -> dict[str, Any]:
    arguments = arguments_in(raw)
    return {UNREADABLE: storable(as_text(raw))} if arguments is None else arguments


def _answers(messages: Sequence[Message]) -> Iterator[str]:
    """What it said at the end of each of its turns."""
    own = [message for message in messages if message.get("name") not in (SUBAGENT, HANDICAP)]
    for message, following in zip(own, [*own[1:], {"role": "user"}], strict=False):
        is_last_word = following["role"] == "user" and not message.get("tool_calls")
        if message["role"] == "assistant" and is_last_word and message["content"]:
            yield message["content"]


def _steps_in(messages: Sequence[Message]) -> Iterator[Step]:
    steps: list[Step] = []
    # Some logs use one id for several calls, so a result goes to the oldest call that still lacks one.
    unanswered: dict[str, list[int]] = {}
    failed: set[int] = set()
    for message in messages:
        steps += [Step(StepKind.LOAD, skill["name"]) for skill in message.get("skills", ())]
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"][:200], _arguments(call["function"]["arguments"])
            if not (name == "Skill" and message.get("skills")):
                unanswered.setdefault(call["id"], []).append(len(steps))
                steps.append(Step(StepKind.ACTION, name, arguments))
        if message["role"] == "tool" and (waiting := unanswered.get(message.get("tool_call_id", ""))):
            position = waiting.pop(0)
            steps[position] = replace(steps[position], result=message["content"])
            if message.get("is_error"):
                failed.add(position)
    for position, step in enumerate(steps):
        match _told_apart(step):
            # A load that failed brought nothing in. An action that failed was still taken, and may break a ban.
            case [only] if position in failed and only.kind != StepKind.ACTION:
                yield replace(only, blocked=True)
            case parts:
                yield from parts


def _told_apart(step: Step) -> list[Step]:
    """A call that only reads the harness is no action: blind reviewers see actions, and it would show them the arm."""
    if step.kind != StepKind.ACTION:
        return [step]
    arguments = dict(step.arguments)
    named = as_text(fields.first(arguments, "skill", "subagent_type", "command", "name"))[:200]
    if step.name in ("Skill", LOAD_SKILL) or (step.name in ("Task", "Agent") and "subagent_type" in arguments):
        return [Step(StepKind.LOAD, named, blocked=step.blocked)]
    if step.name == READ_SKILL_FILE:
        return [Step(StepKind.READ, f"{named}/{as_text(arguments.get('path'))}", blocked=step.blocked)]
    paths = _paths_read(step.name.lower(), arguments)
    places = [place for path in paths if ".." not in path.split("/") and (place := _HARNESS_PATH.fullmatch(path))]
    if not places or len(places) < len(paths):
        return [step]
    return [
        Step(StepKind.LOAD, place[1], blocked=step.blocked)
        if place[2] == "SKILL.md"
        else Step(
            StepKind.READ, "/".join(filter(None, place.groups())) or place[0].rpartition("/")[2], blocked=step.blocked
        )
        for place in places
    ]


def _paths_read(tool: str, arguments: dict[str, Any]) -> list[str]:
    if tool in _READING_TOOLS:
        return [as_text(fields.first(arguments, "file_path", "path", "pattern"))[:1000]]
    match fields.first(arguments, "command", "cmd") if tool in _SHELLS else None:
        case str(command) | ["bash" | "sh" | "zsh", "-lc" | "-c", str(command)] if len(command) <= 1000:
            return shlex.split(found[1]) if (found := _READING_COMMAND.fullmatch(command.strip())) else []
    return []
