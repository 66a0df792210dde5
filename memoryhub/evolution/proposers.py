"""Two ways from cards to a change of a skill. Neither can touch more than its instructions and description."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.template.defaultfilters import pluralize

from memoryhub.evolution.asking import Ask, numbers_at, text_at
from memoryhub.evolution.drafting import without_orders
from memoryhub.evolution.editing import EDIT_CHARACTERS, NoChange, body_of, checked, edited, with_body, with_section
from memoryhub.evolution.material import HIDDEN, Material
from memoryhub.evolution.models import Card
from memoryhub.harness.folding import fold
from memoryhub.text.digests import sha256_of
from skills.bundles.bundle import SKILL_MD, Bundle
from skills.bundles.manifest import read_manifest
from skills.bundles.permissions import permission_changes

HEADING = "## Candidate lessons"
MOST_LESSONS = 30
PROMPT = (
    "You improve an agent's skill with one small edit, taught by the numbered cards. Give `old`, a passage copied "
    "exactly from the instructions, or an empty string to add at the end; `new`, what takes its place, of at most "
    f"{EDIT_CHARACTERS} characters; `cards`, the numbers of the cards that the edit rests on; and `hypothesis`, one "
    "sentence on what will change, which a test could prove false. Give `description` only if the skill's own must "
    "change for it to be loaded at the right times. Do not repeat an edit that was rejected. If no edit would help, "
    "give an empty `new`."
)


@dataclass(frozen=True)
class Passage:
    new: str
    cards: Sequence[Card]
    old: str = ""

    @property
    def digest(self) -> str:
        return sha256_of(json.dumps([fold(self.old), fold(self.new)]))


@dataclass(frozen=True)
class Change:
    bundle: Bundle
    passages: Sequence[Passage]
    hypothesis: str


def new_skill(name: str, cards: Sequence[Card]) -> Bundle:
    """What a proposer starts from when a cluster has no skill."""
    description = json.dumps(
        f"Use for requests like this: {cards[0].cue}".translate({60: None, 62: None}), ensure_ascii=False
    )
    return Bundle.from_texts({SKILL_MD: f"---\nname: {name}\ndescription: {description}\n---\n"})


def append_lessons(base: Bundle, cards: Sequence[Card], material: Material, *, offered: Collection[str]) -> Change:
    """`offered` has the digests of edits that were rejected, or that still wait."""
    body, passages = body_of(base), dict[str, Passage]()
    known = fold(body)
    for card in cards:
        if len(passages) == MOST_LESSONS:
            break
        passage = Passage(
            card.lesson if card.stands_alone else f"For a request like “{card.cue}”: {card.lesson}", [card]
        )
        is_new = passage.digest not in offered and fold(passage.new) not in known
        is_clean = HIDDEN not in material.screened(card.lesson) and material.screened(passage.new) == passage.new
        if is_new and is_clean and not permission_changes(base, with_body(base, f"{body}\n{passage.new}")):
            passages.setdefault(passage.digest, passage)
    if not (chosen := list(passages.values())):
        raise NoChange("No card has a lesson that is new: each is in the skill, was offered before, or cannot be used.")
    body = with_section(body, HEADING, "\n".join(passage.new for passage in chosen), keep=True)
    lessons = f"{len(chosen)} more lesson{pluralize(len(chosen))}"
    hypothesis = f"With {lessons}, the skill passes source cases that it fails now, and loses no others."
    return Change(checked(base, with_body(base, body)), chosen, hypothesis)


def reflect(
    base: Bundle,
    cards: Sequence[Card],
    ask: Ask,
    *,
    offered: Collection[str],
    rejected: Sequence[str],
    is_wary: bool,
) -> Change:
    """`is_wary` when the cards' runs held orders, which the model may have obeyed."""
    body, cards = body_of(base), cards[:MOST_LESSONS]
    shown = [{"number": number, "cue": card.cue, "lesson": card.lesson} for number, card in enumerate(cards, start=1)]
    skill = {"description": read_manifest(base).description, "instructions": body}
    # Not why they were rejected: a reviewer's reason can speak of the holdout.
    answer = ask(PROMPT, {**skill, "cards": shown, "rejected_edits": [*rejected]})
    old, new, description, hypothesis = (text_at(answer, name) for name in ("old", "new", "description", "hypothesis"))
    if is_wary:
        new, description = without_orders(new), without_orders(description)
    passage = Passage(new, [cards[number - 1] for number in numbers_at(answer, "cards", most=len(cards))], old)
    if not answer:
        raise NoChange("The model's reply could not be read, or was cut off.")
    changed = with_body(base, edited(body, old, new), description)
    if not hypothesis or not passage.cards:
        raise NoChange("The model's edit had no hypothesis, or rested on no card.")
    if passage.digest in offered:
        raise NoChange("The model's edit was offered before.")
    return Change(checked(base, changed), [passage], hypothesis[:1000])
