"""Template tags and filters. Every template has them without `load`."""

import json
from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import Any

from django import template
from django.template.defaultfilters import capfirst, yesno
from django.utils import timezone
from django.utils.html import format_html

from memoryhub.bundles.invisible import reveal
from memoryhub.evals.checks.check_types import describe, parse_check
from memoryhub.lib.files.structured import as_text
from memoryhub.web import pages
from memoryhub.web.rendering import raw, rendered
from reviews.audit_log import Event

register = template.Library()
register.filter("reveal", reveal)
register.filter("as_text", as_text)
register.filter("rendered", rendered)
register.filter("raw", raw)

_TONES = {
    "good": (
        *("pass", "passed", "win", "published", "approved", "active", "done", "added", "safe", "better", "success"),
        *("helped", "found"),
    ),
    "bad": (
        *("fail", "failed", "loss", "rejected", "quarantined", "revoked", "removed", "harmful", "failure"),
        *("hurt", "regression"),
    ),
    "warn": (
        *("unknown", "unscored", "unvoted", "both_fail", "incomplete", "stale", "self-approved", "changed"),
        *("pending", "flagged", "confounded", "blocked", "paused", "unconfirmed", "flaky"),
        *("unevaluated", "emergency", "returned"),
    ),
    "info": ("candidate", "evaluating", "running", "queued", "demo", "canary", "collecting"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}

ACTION_WORDS = {
    "cases.accept": "accepted proposed cases",
    "cases.drop": "dropped proposed cases",
    "cases.write": "had cases written",
    "cases.delete": "deleted cases",
    "cases.save": "saved cases",
    "review.accept_findings": "accepted security findings in {}",
    "review.approve": "gave one of the approvals for {}",
    "review.lock": "locked their votes on {}",
    "review.look_early": "looked at the results of {} before voting",
    "review.read": "read the text of {}",
    "skill.free_name": "freed a former name",
    "skill.rename": "renamed the skill to {}",
    "skill.retire": "retired the skill",
    "skill.unretire": "brought the skill back",
    "trajectories.attach": "attached runs",
    "trajectories.detach": "detached runs",
    "version.approve": "approved {}",
    "version.cancel": "cancelled the evaluation of {}",
    "version.cancel_rerun": "cancelled a test of {}",
    "version.import_results": "imported results for {}",
    "version.canary": "set the canary share of {}",
    "version.condemn": "quarantined {} for doing harm",
    "version.incident": "was told of a safety incident on {}",
    "version.stop": "stopped the canary of {}",
    "version.deprecate": "deprecated {}",
    "version.emergency": "published {} in an emergency",
    "version.evaluate": "started to evaluate {}",
    "version.fail": "rejected {}",
    "version.finish": "made {} a candidate",
    "version.evaluated": "finished evaluating {}",
    "version.follow_up": "started to evaluate {}",
    "version.join": "put {} in a release",
    "version.publish": "published {}",
    "version.purge": "purged {}",
    "version.quarantine": "quarantined {}",
    "version.reinstate": "reinstated {}",
    "version.reject": "rejected {}",
    "version.request_changes": "requested changes to {}",
    "version.restore": "rolled back to {}",
    "version.resume": "resumed the evaluation of {}",
    "version.retire": "stopped serving {}",
    "version.stage": "served {} outside production",
    "version.unstage": "stopped serving {} outside production",
    "version.submit": "submitted {}",
    "version.unretire": "served {} again",
    "version.withdraw": "withdrew {}",
}
_ROUTINE = {
    *("cases.save", "review.lock", "review.read", "version.cancel", "version.deprecate", "version.evaluate"),
    *("version.finish", "version.resume", "version.retire", "version.submit", "version.unretire"),
}


@register.simple_tag(takes_context=True)
def link(context: template.Context, name: str, *objects: object) -> str:
    return pages.link(context["project"], name, *objects)


@register.simple_tag(takes_context=True)
def tab(context: template.Context, label: str, name: str, *objects: object, count: int = 0, also: str = "") -> str:
    """A link that is marked as current on its own page and on the one named `also`, with any count."""
    address = link(context, name, *objects)
    is_current = context["request"].resolver_match.url_name in (name, also)
    if count:
        label = format_html('{} <span class="badge info">{}</span>', label, f"{count:,}")
    return format_html('<a href="{}" aria-current="{}">{}</a>', address, "page" if is_current else "false", label)


@register.simple_tag(takes_context=True)
def section(context: template.Context, label: str, name: str) -> str:
    """A link that is marked as current when this page is at or below it."""
    address, path = link(context, name), context["request"].path
    is_current = path == address or (name != "overview" and path.startswith(address))
    return format_html('<a href="{}" aria-current="{}">{}</a>', address, str(is_current).lower(), label)


@register.filter
def badge(word: object, label: str = "") -> str:
    """Render a status as a badge, in words as well as colour."""
    tone = _TONE_OF.get(str(word), "plain")
    return format_html('<span class="badge {}">{}</span>', tone, label or capfirst(str(word)))


@register.filter
def when(moment: datetime) -> str:
    """A moment in the project's time zone. The page's script then puts it in the reader's own."""
    moment = timezone.localtime(moment)
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(), f"{moment.day} {moment:%b %Y, %H:%M %Z}")


@register.filter
def percent(share: float) -> str:
    return f"{share:.0%}"


@register.filter
def fine_percent(share: float) -> str:
    return f"{share:.1%}"


@register.filter
def points(difference: float) -> str:
    """A difference between two rates, in signed percentage points: 0.25 is "+25"."""
    return f"{round(difference * 100):+d}".replace("-", "−").replace("+0", "0")


@register.filter
def on_scale(difference: float) -> str:
    """Where a difference of -1 to 1 lies on an axis, as an SVG length."""
    return f"{50 + 48 * difference:.1f}%"


@register.filter
def check_in_words(stored: dict[str, Any]) -> str:
    words = describe(parse_check({name: stored.get(name) for name in ("type", "value", "threshold")}))
    return f"{words} (utility only)" if stored.get("metric") else words


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@register.filter
def pairs(named: dict[str, Any] | None) -> list[tuple[str, Any]]:
    """A dict's items, sorted. For keys that people choose: in a template, `.items` would find such a key first."""
    return sorted((named or {}).items())


@register.filter
def deed(event: Event) -> str:
    """What an entry of a skill's timeline says that its actor did."""
    return ACTION_WORDS.get(event.action, f"{event.action} {{}}").format(event.object.rpartition(" ")[2])


@register.filter
def folded(events: Iterable[Event]) -> list[tuple[bool, list[Event]]]:
    """A timeline's events in stretches, each with whether it is several routine steps that can be folded away."""
    stretches = ((routine, list(some)) for routine, some in groupby(events, lambda each: each.action in _ROUTINE))
    return [(routine and len(some) > 1, some) for routine, some in stretches]


@register.filter
def details_in_words(details: dict[str, Any] | None) -> str:
    facts = []
    for name, value in (details or {}).items():
        if name != "digest" and value != []:
            words = ", ".join(value) if isinstance(value, list) else yesno(value) if isinstance(value, bool) else value
            facts.append(f"{name.replace('_', ' ')}: {words}")
    return " · ".join(facts)
