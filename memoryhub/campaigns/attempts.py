"""Admit a proposed change as an attempt, or keep it as dropped, with the reason."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import Max

from memoryhub.bundles.bundle import Bundle, is_served, text_of_file
from memoryhub.bundles.scanning import find_secrets
from memoryhub.campaigns.models import Attempt, Campaign, Verdict
from memoryhub.evolution.material import HIDDEN, ProposerInput
from memoryhub.evolution.proposals.editing import NoChange, fixed_fields
from memoryhub.harness.components import Component, file_as_json
from memoryhub.harness.guard import Guard
from memoryhub.lib.errors import Invalid, Refusal
from memoryhub.lib.redaction.redactor import without_secrets
from memoryhub.lib.text.terms import estimate_tokens
from skills.models import Version
from skills.versions.submissions import component_of

HYPOTHESIS_CHARACTERS = 1000


@dataclass(frozen=True)
class Proposed:
    """A changed bundle that a proposer offers, before it is admitted as an attempt."""

    bundle: Bundle
    hypothesis: str
    learning_skill: str = ""


def admitted(
    campaign: Campaign, proposed: Proposed, parent: Attempt, origin: Version, material: ProposerInput
) -> dict[str, Any]:
    """The fields of the attempt that would try a proposed change. Raises a `Refusal` if it may not be tried."""
    original, bundle = origin.bundle(), proposed.bundle
    assert original is not None
    paths = [path for path in {*original.files, *bundle.files} if original.files.get(path) != bundle.files.get(path)]
    component = component_of(bundle, origin)
    if not proposed.hypothesis:
        raise NoChange("The edit had no hypothesis.")
    if not all(map(is_served, paths)):
        raise NoChange("The edit touched evals/, and the cases stay fixed.")
    if fixed_fields(original) != fixed_fields(bundle):
        raise NoChange("The edit changed frontmatter other than the description and the config.")
    if find_secrets(bundle):
        raise NoChange("The edit holds a secret.")
    if material.quotes_holdout([_texts(bundle), component.config, proposed.hypothesis]):
        raise NoChange("The edit quotes a holdout case.")
    if "".join(_texts(bundle)).count(HIDDEN) > "".join(_texts(original)).count(HIDDEN):
        raise NoChange("The edit would have written over text that was hidden from the proposer.")
    if twin := campaign.attempts.filter(digest=bundle.digest).first() or _version_like(bundle, origin):
        raise NoChange(f"It is the same as {twin}, and nothing is tried twice.")
    # The base's, and what every edit so far has added to the harness.
    added = context_tokens(component) - context_tokens(component_of(parent.bundle_of(origin), origin))
    return {
        "changes": {path: file_as_json(bundle.files[path]) if path in bundle.files else None for path in paths},
        "digest": bundle.digest,
        "context_tokens": max(parent.context_tokens + added, 0),
        "hypothesis": without_secrets(proposed.hypothesis)[:HYPOTHESIS_CHARACTERS],
        "learning_skill": proposed.learning_skill,
    }


def with_files(base: Bundle, files: Mapping[str, object]) -> Bundle:
    """A copy of a bundle with some files changed: each path has its whole new text, or None to delete it."""
    if not all(text is None or isinstance(text, str) for text in files.values()):
        raise Invalid("Each file is its whole new text, or null to delete it.")
    kept = {path: content for path, content in base.files.items() if path not in files}
    written = {path: text.encode() for path, text in files.items() if isinstance(text, str)}
    return Bundle(kept | written, executable=base.executable)


def dropped(refusal: Refusal) -> dict[str, Any]:
    """The field values for an attempt that was refused: the verdict “dropped”, with the refusal as its reason."""
    return {"verdict": Verdict.DROPPED, "reason": refusal.message}


def add(campaign: Campaign, key: str, **fields: Any) -> Attempt:
    """Store an attempt under the campaign's next number. Hold the campaign's lock."""
    number = campaign.attempts.aggregate(last=Max("number", default=-1))["last"] + 1
    return campaign.attempts.create(key=key, number=number, **fields)


def context_tokens(component: Component) -> int:
    """About how many tokens a component adds to an agent's prompt."""
    return estimate_tokens(Guard([component]).context() if component.config else component.instructions)


def _texts(bundle: Bundle) -> list[str]:
    return [text_of_file(content) or "" for path, content in bundle.files.items() if is_served(path)]


def _version_like(bundle: Bundle, origin: Version) -> Version | None:
    return origin.skill.versions.filter(digest=bundle.digest).first()
