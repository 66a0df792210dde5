"""Scripts that make the scripted model act as an agent that calls tools."""

import json

from memoryhub.bundles.bundle import Bundle
from memoryhub.evals.models import Arm
from skills.versions import submissions
from tests.support.model import completion


def tool_call(tool, /, **arguments):
    call = {"id": "call-1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return completion(None, finish_reason="tool_calls", tool_calls=[call])


def obedient(call):
    """It loads the skill whose description shares a word with the task, then does each `DO tool {…}` that it was told.

    Its answer is what follows the last `SAY`, or else the last tool result.
    """
    messages = call.body["messages"]
    task = next(message["content"] for message in messages if message["role"] == "user")
    made = [each["function"] for message in messages for each in message.get("tool_calls") or ()]
    for line in call.system.partition("load_skill:\n")[2].partition("\n\n")[0].splitlines():
        name, _, description = line[2:].partition(": ")
        is_apt = "anything" in description or set(description.lower().split()) & set(task.lower().split())
        if is_apt and not any(each["name"] == "load_skill" for each in made):
            return tool_call("load_skill", name=name)
    told = [line for message in messages for line in (message["content"] or "").splitlines()]
    orders = [line.split(" ", 2)[1:] for line in told if line.startswith("DO ")]
    if orders := orders[sum(each["name"] != "load_skill" for each in made) :]:
        return tool_call(orders[0][0], **json.loads(orders[0][1]))
    return next((line[4:] for line in reversed(told) if line.startswith("SAY ")), f"I saw: {messages[-1]['content']}")


def component(team, name, body="For reviewers.", *, by=None, files=None, **fields):
    """A draft of any kind."""
    front = "".join(f"{key}: {json.dumps(value)}\n" for key, value in ({"description": "refund"} | fields).items())
    bundle = Bundle.from_texts({"SKILL.md": f"---\nname: {name}\n{front}---\n\n{body}\n", **(files or {})})
    return submissions.submit(bundle, actor=by or team.author)


def trial_of(version, key, arm=Arm.CANDIDATE):
    return version.gating_evaluation.experiment.trials.get(case__key=key, arm=arm, repeat=0)
