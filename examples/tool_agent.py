"""A small agent for `mhub runner`. It loads skills, calls the case's tools under the guard, and can write files.

It needs only the client's distribution, and any OpenAI-compatible model that can call tools.
"""

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import httpx2

from memoryhub.harness.components import Component
from memoryhub.harness.guard import Guard
from memoryhub.harness.steps import Step, StepKind

MOST_TURNS = 20
SKILLS = Path(".agents/skills")
OWN_TOOLS = {"load_skill": ["name"], "read_file": ["path"], "write_file": ["path", "text"]}


class Agent:
    def __init__(self, task: Mapping[str, Any], model: str, http: httpx2.Client) -> None:
        self.task, self.model, self.http = task, model, http
        components = [Component.from_json(each) for each in task["components"]]
        self.skills = {each.name: each for each in components if (SKILLS / each.name).is_dir()}
        self.guard = Guard(components)
        self.usage: Counter[str] = Counter()

    def answer(self) -> str:
        offered = "".join(f"\n- {name}: {each.description}" for name, each in self.skills.items())
        system = f"{self.task['instructions']}\n\nSkills that you can load with load_skill:{offered}"
        messages = [{"role": "system", "content": system.strip()}, *self.task["messages"]]
        for _ in range(MOST_TURNS):
            messages.append(reply := self._ask(messages))
            if not reply.get("tool_calls"):
                return str(reply["content"])
            for call in reply["tool_calls"]:
                result = self._call(call["function"]["name"], json.loads(call["function"]["arguments"] or "{}"))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        raise SystemExit(f"No answer after {MOST_TURNS} turns.")

    def _ask(self, messages: list[Any]) -> Any:
        functions = [
            {"name": name, "parameters": {"type": "object", "properties": {each: {"type": "string"} for each in names}}}
            for name, names in OWN_TOOLS.items()
        ]
        functions += [{key: tool[key] for key in tool.keys() - {"results"}} for tool in self.task["tools"]]
        tools = [{"type": "function", "function": function} for function in functions]
        body = {"model": self.model, "messages": messages, "tools": tools}
        completion = self.http.post("chat/completions", json=body).raise_for_status().json()
        self.usage.update({name: count for name, count in completion.get("usage", {}).items() if type(count) is int})
        return completion["choices"][0]["message"]

    def _call(self, name: str, arguments: Mapping[str, Any]) -> str:
        if name != "load_skill":
            return self.guard.call(name, arguments, partial(self._act, name))
        if (skill := self.skills.get(arguments.get("name", ""))) is None:
            return "Error: there is no such skill."
        self.guard.steps.append(Step(StepKind.LOAD, skill.name))
        return (SKILLS / skill.name / "SKILL.md").read_text("utf-8")

    def _act(self, name: str, arguments: Mapping[str, Any]) -> str:
        """An agent in service would call its real tools here."""
        for tool in self.task["tools"]:
            for scripted in tool["results"] if tool["name"] == name else ():
                if scripted.get("when", {}).items() <= arguments.items():
                    return str(scripted["result"])
        place = Path(str(arguments.get("path"))).resolve()
        if name not in OWN_TOOLS or Path.cwd() not in place.parents:
            return "Error: there is no such tool, or the path is outside the task's folder."
        try:
            if name == "read_file":
                return place.read_text("utf-8", errors="replace")
            place.write_text(str(arguments.get("text", "")), "utf-8")
        except OSError as error:
            return f"Error: {error.strerror}."
        return "Written."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    args = parser.parse_args()
    headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get("MODEL_API_KEY")) else {}
    with httpx2.Client(base_url=args.base_url, headers=headers, timeout=300) as http:
        agent = Agent(json.loads(Path(os.environ["MEMORYHUB_TASK"]).read_bytes()), args.model, http)
        try:
            sys.stdout.buffer.write(agent.answer().encode())
        finally:
            report = {"steps": [step.as_json() for step in agent.guard.steps], "usage": agent.usage}
            Path(os.environ["MEMORYHUB_REPORT"]).write_text(json.dumps(report))


if __name__ == "__main__":
    main()
