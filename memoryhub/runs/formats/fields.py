"""Read the fields of a log. A refusal names the field and never its value, which is not yet redacted."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Any

from memoryhub.lib import limits
from memoryhub.lib.budgets import spend
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.files.decoding import storable
from memoryhub.lib.files.structured import count_values
from memoryhub.lib.text.dates import AmbiguousDate, read_time

MAX_COUNT = 2**31 - 1

_EPOCH = re.compile(r"\d{10}(?:\.\d+)?|\d{13}")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_INPUT = ("prompt_tokens", "input_tokens", "total_prompt_tokens", "prompt_token_count")
_OUTPUT = ("completion_tokens", "output_tokens", "total_completion_tokens", "candidates_token_count")
_CACHED = ("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens")
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def cleaned(value: Any, depth: int = 0) -> Any:
    """Make parsed JSON fit for PostgreSQL, in place: replace characters and numbers that it cannot store.

    Nobody can go back and correct a log, so these are not refused. Values that nest too deep are.
    """
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if not isinstance(value, (dict, list)):
        return value
    if depth >= limits.NESTING:
        raise TooLarge(f"Values are nested more than {limits.NESTING} deep. Flatten them.")
    for key, item in enumerate(value) if isinstance(value, list) else value.items():
        # Most are plain text, which is not worth a call.
        if type(item) is not str or not item.isascii() or "\0" in item:
            value[key] = cleaned(item, depth + 1)
    if isinstance(value, list) or storable(keys := "".join(value)) == keys:
        return value
    return {storable(key): item for key, item in value.items()}


def unpacked(value: Any) -> Any:
    """The JSON that a string holds, or else the value as it is."""
    if isinstance(value, str):
        spend(count_values(value))
        with suppress(ValueError, RecursionError, TooLarge):
            return cleaned(json.loads(value))
    return value


def folded(record: dict[str, Any]) -> dict[str, Any]:
    """The record with its keys in lower case and `_` for spaces, so that `Success` or `started at` is known."""
    if (names := "".join(record)).isidentifier():
        return record.copy() if names.islower() else dict(zip(map(str.lower, record), record.values(), strict=True))
    return {"_".join(name.lower().split()): value for name, value in record.items()}


def snake_case(name: str) -> str:
    return name if name.islower() else _HUMP.sub("_", name).lower()


def first(record: dict[str, Any], *names: str) -> Any:
    """The value under the first of these names that has one."""
    for name in names:
        if name in record and record[name] not in (None, ""):
            return record[name]
    return None


def present(**fields: Any) -> dict[str, Any]:
    """Return the keyword arguments that are not `None`, `""` or `[]`."""
    return {name: value for name, value in fields.items() if value or value not in (None, "", [])}


def mapping(value: object, name: str) -> dict[str, Any]:
    """Read the field `name` as an object, which is empty if it is missing. Anything else is refused."""
    if value is not None and not isinstance(value, dict):
        raise Invalid(f"`{name}` must be an object.")
    return value or {}


def listed(value: object) -> list[Any]:
    """Return the value as a list: one item is a list of one, and nothing is an empty list."""
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def mappings(value: object, name: str) -> list[dict[str, Any]]:
    """Read the field `name` as a list of objects, or refuse it. One object is a list of one."""
    items = listed(value)
    for item in items:
        if not isinstance(item, dict):
            raise Invalid(f"`{name}` must be a list of objects.")
    return items


def label(value: object, name: str) -> str:
    """Read the field `name`, text or a number, as text. It is empty if it is missing."""
    if isinstance(value, (bool, dict, list)):
        raise Invalid(f"`{name}` must be text.")
    return "" if value is None else str(value)


def flag(value: object, name: str) -> bool | None:
    """Read the field `name` as true or false, also from text or 1 and 0. `None` if it is missing."""
    if value in (None, ""):
        return None
    if (answer := _FLAGS.get(str(value).strip().lower())) is None:
        raise Invalid(f"`{name}` must be true or false.")
    return answer


def amount(value: object, name: str) -> float | None:
    """Read the field `name` as a number from 0 to `MAX_COUNT`, or refuse it. `None` if it is missing."""
    if value in (None, ""):
        return None
    with suppress(ValueError):
        if 0 <= (number := float(str(value))) <= MAX_COUNT:
            return number
    raise Invalid(f"`{name}` must be a number from 0 to {MAX_COUNT:,}.")


def count(value: object, name: str) -> int | None:
    """Read the field `name` as an `amount`, rounded to a whole number."""
    number = amount(value, name)
    return None if number is None else round(number)


def count_if_any(value: object) -> int | None:
    """Read a whole number, or `None` where the value is no count, such as -1."""
    if value is None or type(value) is int:
        return value if value is None or 0 <= value <= MAX_COUNT else None
    with suppress(Invalid):
        return count(value, "count")
    return None


def total(counts: Iterable[int | None]) -> int | None:
    """Sum the counts that are not None, up to `MAX_COUNT`. If all are None, the sum is None and not zero."""
    known = [number for number in counts if number is not None]
    return min(sum(known), MAX_COUNT) if known else None


def moment(value: object, name: str, *, day_first: bool | None = None) -> datetime | None:
    """Read a date or a time, as UTC when it names no zone, or seconds or milliseconds since 1970."""
    if value in (None, ""):
        return None
    with suppress(ValueError, OverflowError, OSError):
        # As text too, which is how a table holds them. ISO 8601 would read 1701011212345 as a day in 1701.
        if (isinstance(value, int | float) and not isinstance(value, bool)) or _EPOCH.fullmatch(str(value).strip()):
            number = float(str(value))
            time = datetime.fromtimestamp(number / 1000 if 1e12 <= number < 1e13 else number, UTC)
        else:
            time = _written_time(str(value).strip(), name, day_first)
        # The calendar's first and last years overflow when they are shown in another zone.
        if MINYEAR < time.year < MAXYEAR:
            return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    raise Invalid(f"`{name}` must be a time such as 2026-05-20T09:30:00Z.")


def _written_time(text: str, name: str, day_first: bool | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    try:
        return read_time(text, day_first=day_first)
    except AmbiguousDate:
        raise Invalid(f"`{name}` could have the day or the month first. Write it as 2026-05-20.") from None


def tokens(usage: object) -> tuple[int | None, int | None]:
    """Input and output tokens, however a provider divides them: cached tokens are input, and thinking is output."""
    counts = {snake_case(name): value for name, value in mapping(usage, "usage").items()}

    def added(names: Iterable[str]) -> int | None:
        return total(count_if_any(counts.get(name)) for name in names)

    if first(counts, "input", "output") is not None and first(counts, *_INPUT, *_OUTPUT) is None:
        # Langfuse's kinds, such as `input_cached_tokens`, do not overlap.
        kinds = [name for name, value in counts.items() if isinstance(value, int) and "cost" not in name]
        return added(name for name in kinds if "input" in name), added(name for name in kinds if "output" in name)
    sent, got = count(first(counts, *_INPUT), "input_tokens"), count(first(counts, *_OUTPUT), "output_tokens")
    cached, whole = added(_CACHED), counts.get("total_tokens")
    # What the stated total holds beyond input and output.
    rest = whole - (sent or 0) - (got or 0) if isinstance(whole, int) else None
    # Anthropic and Bedrock count cached input apart. OpenAI includes it, as do gateways that copy Anthropic's fields.
    is_included = rest == 0 or ("prompt_tokens" in counts and rest != cached)
    if cached and (cached > (sent or 0) or not is_included):
        sent = total([sent, cached])
    # OpenAI's output includes reasoning. xAI's does not, which its total shows. Gemini's never does.
    details = first(counts, "completion_tokens_details", "output_tokens_details")
    if rest and rest > 0 and isinstance(details, dict) and rest == details.get("reasoning_tokens"):
        got = total([got, rest])
    return total([sent, added(["tool_use_prompt_token_count"])]), total([got, added(["thoughts_token_count"])])


def total_usage(usages: Iterable[object]) -> dict[str, int | None]:
    """Add up the input and output tokens of several providers' `usage` objects."""
    pairs = [tokens(usage) for usage in usages if usage is not None]
    return {"input_tokens": total(pair[0] for pair in pairs), "output_tokens": total(pair[1] for pair in pairs)}
