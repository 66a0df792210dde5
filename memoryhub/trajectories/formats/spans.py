"""Tell the spans of a trace as one conversation.

Spans arrive in any order and may arrive twice, so a run keeps them by id and is told afresh from all of them.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal, TypedDict

from memoryhub.trajectories.formats.fields import MAX_COUNT, total
from memoryhub.trajectories.formats.messages import Message


class Span(TypedDict):
    """What a run keeps of a span, as JSON. Times are microseconds since 1970, or 0 when not given."""

    parent: str
    kind: Literal["model", "tool", "other"]
    name: str
    start: int
    end: int
    inputs: list[Message]
    outputs: list[Message]
    model: str
    task: str
    success: bool | None
    input_tokens: int | None
    output_tokens: int | None


def summarise(spans: dict[str, Span]) -> dict[str, Any]:
    """The fields of a run that follow from its spans."""
    ordered = [spans[key] for key in sorted(spans, key=lambda key: (spans[key]["start"], -spans[key]["end"], key))]
    start = min((span["start"] for span in ordered if span["start"]), default=0)
    end = max(span["end"] for span in ordered)
    judged = sorted((span for span in ordered if span["success"] is not None), key=lambda span: span["end"])
    counted = _innermost_with_usage(spans)
    return {
        "messages": _conversation(ordered) or [_unrecorded(span) for span in ordered],
        "task": next((span["task"] for span in ordered if span["task"]), ""),
        "model": next((span["model"] for span in ordered if span["model"]), ""),
        "success": judged[-1]["success"] if judged else None,
        "started_at": datetime.fromtimestamp(start / 1e6, UTC) if start else None,
        "latency_ms": min((end - start) // 1000, MAX_COUNT) if 0 < start <= end else None,
        "input_tokens": total(span["input_tokens"] for span in counted),
        "output_tokens": total(span["output_tokens"] for span in counted),
        "parts": {"spans": spans},
    }


def _innermost_with_usage(spans: dict[str, Span]) -> list[Span]:
    """An agent's span repeats the usage of the calls inside it."""
    reporting = {key for key, span in spans.items() if (span["input_tokens"], span["output_tokens"]) != (None, None)}
    enclosing = set()
    for key in reporting:
        while (key := spans[key]["parent"]) in spans and key not in enclosing:
            enclosing.add(key)
    return [spans[key] for key in reporting - enclosing]


def _conversation(spans: list[Span]) -> list[Message]:
    steps = list(_steps(spans))
    told = [span for span in spans if span["kind"] != "tool" and (span["inputs"] or span["outputs"])]
    # Chains and agents repeat what their model calls say, so the outermost speaks only if those are silent.
    if told and all(span["kind"] == "other" for span in told):
        return [*told[0]["inputs"], *steps, *told[0]["outputs"]]
    return steps


def _steps(spans: list[Span]) -> Iterator[Message]:
    shown: Counter[tuple[str, ...]] = Counter()
    requested: set[str] = set()
    unanswered: dict[str, deque[str]] = defaultdict(deque)
    for span in spans:
        if span["kind"] == "model":
            fresh = [*_not_shown(span["inputs"], shown), *(span["outputs"] or [_unrecorded(span)])]
            for call in (call for message in span["outputs"] for call in message.get("tool_calls", [])):
                requested.add(call["id"])
                unanswered[call["function"]["name"]].append(call["id"])
        elif span["kind"] == "tool":
            (result,) = span["outputs"]
            if waiting := unanswered[result.get("name", "")]:
                # A model's span shows the call already. The tool's span may not know the id that it had there.
                oldest = waiting.popleft()
                fresh = [result if result["tool_call_id"] in requested else result | {"tool_call_id": oldest}]
            else:
                fresh = [*span["inputs"], result]
        else:
            continue
        shown.update(map(_identity, fresh))
        yield from fresh


def _not_shown(history: list[Message], shown: Counter[tuple[str, ...]]) -> Iterator[Message]:
    """Each model call is sent the whole conversation again."""
    seen: Counter[tuple[str, ...]] = Counter()
    for message in history:
        identity = _identity(message)
        seen[identity] += 1
        if seen[identity] > shown[identity]:
            yield message


def _identity(message: Message) -> tuple[str, ...]:
    calls = [call["function"]["name"] for call in message.get("tool_calls", [])]
    return message["role"], message.get("tool_call_id") or message["content"], *calls


def _unrecorded(span: Span) -> Message:
    return {"role": "assistant", "content": f"[{span['name'] or 'span'}: content not recorded]"}
