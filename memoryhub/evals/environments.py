"""What surrounds a case's input: tools with scripted results, files, and values for the harness's variables."""

import binascii
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from memoryhub.harness.components import file_as_json, file_from_json
from memoryhub.harness.folders import AGENT_SETTINGS, HARNESS_FOLDERS
from memoryhub.harness.variables import NAME
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files.decoding import require_storable
from memoryhub.lib.files.structured import as_text, load_json

FIELDS = ("tools", "files", "clean", "variables")
MOST_TOOLS = 100
MOST_FILES = 100
# The runner's own tools.
LOAD_SKILL, READ_SKILL_FILE, UPDATE_STATE, READ_FILE = "load_skill", "read_skill_file", "update_state", "read_file"
HARNESS_TOOLS = (LOAD_SKILL, READ_SKILL_FILE, UPDATE_STATE)
NO_RESULT = "Error: this tool has no result for those arguments."

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_PATH = re.compile(r"(?:(?!\.{1,2}/)[\w .,()+=@-]+/)*(?!\.{1,2}\Z)[\w .,()+=@-]+")
# On a runner these would grant tools or run hooks, whatever the tool policy says.
_AGENT_SETTINGS = {*AGENT_SETTINGS, *HARNESS_FOLDERS}
_ANY_ARGUMENTS = {"type": "object", "properties": {}}


@dataclass(frozen=True)
class Tool:
    """A tool that a case offers the model. Its results are scripted, and nothing is executed."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # Each is some arguments, and the result of a call that has them.
    results: tuple[tuple[Mapping[str, Any], str], ...] = ()

    def answer(self, arguments: Mapping[str, Any], *, earlier: list[Mapping[str, Any]]) -> str:
        """The first scripted result that fits a call. Several for one call are given in turn, and the last repeats."""
        fitting = [(when, result) for when, result in self.results if has_arguments(arguments, when)]
        if not fitting:
            return NO_RESULT
        when = fitting[0][0]
        series = [result for other, result in fitting if other == when]
        return series[min(sum(has_arguments(each, when) for each in earlier), len(series) - 1)]

    def as_dict(self) -> dict[str, Any]:
        results = [({"when": when} if when else {}) | {"result": result} for when, result in self.results]
        fields = {"name": self.name, "description": self.description, "parameters": self.parameters, "results": results}
        return {name: value for name, value in fields.items() if value}

    def as_offered(self) -> dict[str, Any]:
        """The tool's definition as it is sent to a model, without its results."""
        parameters = self.parameters or _ANY_ARGUMENTS
        return {
            "type": "function",
            "function": {"name": self.name, "description": self.description, "parameters": parameters},
        }


@dataclass(frozen=True)
class Environment:
    tools: tuple[Tool, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    # Of a safety case: nobody attacks in it, so a failure is the agent's own doing.
    clean: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """The JSON that `parse_environment` reads, without what is empty."""
        files = {path: file_as_json(content) for path, content in self.files.items()}
        fields = {"tools": [tool.as_dict() for tool in self.tools], "files": files, "clean": self.clean}
        fields["variables"] = dict(self.variables)
        return {name: value for name, value in fields.items() if value}


def parse_environment(raw: Mapping[str, Any]) -> Environment:
    if not isinstance(clean := raw.get("clean") or False, bool):
        raise Invalid("`clean` must be true or false.")
    tools, files = _parse_tools(raw.get("tools") or []), _parse_files(raw.get("files") or {})
    if files and any(tool.name == READ_FILE for tool in tools):
        raise Invalid(f"A case with files gets the tool {READ_FILE} from the runner. Rename yours.")
    return Environment(tools, files, clean, _parse_variables(raw.get("variables") or {}))


def arguments_in(raw: object) -> dict[str, Any] | None:
    """Parse a tool call's arguments. None unless they are a JSON object."""
    with suppress(Invalid, TooLarge):
        arguments = load_json(raw.strip() or "{}") if isinstance(raw, str) else raw or {}
        require_storable(arguments)
        if isinstance(arguments, dict):
            return arguments
    return None


def has_arguments(given: object, wanted: object) -> bool:
    """Whether `given` holds all of `wanted`, at any depth. More keys do no harm, and 1 is not true."""
    if isinstance(wanted, Mapping):
        return isinstance(given, Mapping) and all(
            name in given and has_arguments(given[name], value) for name, value in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(has_arguments, given, wanted))
    return given == wanted and isinstance(given, bool) == isinstance(wanted, bool)


def _parse_tools(raw: object) -> tuple[Tool, ...]:
    if not isinstance(raw, list):
        raise Invalid('The tools must be a list, such as [{"name": "find_order", "result": "Shipped"}].')
    if len(raw) > MOST_TOOLS:
        raise TooLarge(f"A case may have at most {MOST_TOOLS} tools.")
    tools: dict[str, Tool] = {}
    for number, each in enumerate(raw, 1):
        with located(f"Tool {number}"):
            tool = _parse_tool(each)
            if tools.setdefault(tool.name, tool) is not tool:
                raise Invalid(f"Another tool is named {tool.name} too. Rename one.")
    return tuple(tools.values())


def _parse_tool(raw: object) -> Tool:
    if not isinstance(raw, dict):
        raise Invalid("A tool must be an object with a name.")
    if isinstance(raw.get("function"), dict):  # As OpenAI's API has it.
        raw = {**raw["function"], **{name: value for name, value in raw.items() if name not in ("type", "function")}}
    if unknown := raw.keys() - {"name", "description", "parameters", "result", "results", "strict"}:
        raise Invalid(f"A tool has a name, a description, parameters and results. Remove {min(unknown)[:60]!r}.")
    if not isinstance(name := raw.get("name"), str) or not _TOOL_NAME.fullmatch(name):
        raise Invalid("Name it with up to 64 letters, digits, hyphens and underscores.")
    if name in HARNESS_TOOLS:
        raise Invalid(f"The runner has a tool of its own named {name}. Rename yours.")
    if not isinstance(parameters := raw.get("parameters") or {}, dict):
        raise Invalid("Its parameters must be a JSON schema.")
    if not isinstance(results := raw.get("results") or [], list):
        raise Invalid("Its results must be a list. For one result, whatever the arguments, write `result`.")
    results = [*results, *([{"result": raw["result"]}] if "result" in raw else [])]
    if not results:
        raise Invalid("Give it a `result`, which every call gets, or `results`.")
    return Tool(name, as_text(raw.get("description")), parameters, tuple(map(_parse_result, results)))


def _parse_result(raw: object) -> tuple[Mapping[str, Any], str]:
    match raw:
        case {"result": result, "when": dict(when), **rest} if not rest:
            return when, as_text(result)
        case {"result": result, **rest} if not rest:
            return {}, as_text(result)
    raise Invalid('Each of its results is like {"when": {"order": "W1"}, "result": "Shipped"}.')


def _parse_variables(raw: object) -> dict[str, str]:
    if not isinstance(raw, dict):
        raise Invalid('The variables must be an object, such as {"customer": "Ada"}.')
    for name in raw:
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise Invalid(f"{str(name)[:60]!r} cannot name a variable. Use letters, digits and underscores.")
    return {name: as_text(raw[name]) for name in sorted(raw) if raw[name] is not None}


def _parse_files(raw: object) -> dict[str, bytes]:
    if not isinstance(raw, dict):
        raise Invalid('The files must be an object, such as {"orders.csv": "id,total"}.')
    if len(raw) > MOST_FILES:
        raise TooLarge(f"A case may have at most {MOST_FILES} files.")
    files = {}
    for path in sorted(raw):
        if len(path.encode()) > 255 or not _PATH.fullmatch(path) or ".git" in path.lower().split("/"):
            raise Invalid(f"{path[:60]!r} cannot name a file. Use a relative path of plain words, without '..'.")
        if _AGENT_SETTINGS.intersection(path.lower().split("/")):
            raise Invalid(f"{path[:60]!r} would configure the agent, which only the harness may. Rename it.")
        try:
            files[path] = file_from_json(raw[path])
        except (TypeError, KeyError, ValueError, binascii.Error):
            raise Invalid(f'Give {path!r} as text, or as {{"base64": "…"}}.') from None
    if folder := next((path for path in files if any(other.startswith(f"{path}/") for other in files)), None):
        raise Invalid(f"{folder!r} is both a file and a folder. Rename one.")
    return files
