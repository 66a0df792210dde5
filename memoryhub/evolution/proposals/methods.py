"""Two ways from cards to a change of a skill. Neither can touch more than its instructions and description."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from django.template.defaultfilters import pluralize

from memoryhub.bundles.bundle import SKILL_MD, Bundle
from memoryhub.bundles.manifest import read_manifest
from memoryhub.bundles.permissions import changes_what_may_run
from memoryhub.evolution.cards.drafting import without_injections
from memoryhub.evolution.guesses import is_guess
from memoryhub.evolution.material import HIDDEN, ProposerInput
from memoryhub.evolution.model_calls import Ask, numbers_at, text_at
from memoryhub.evolution.models import Card
from memoryhub.evolution.proposals.contradictions import Finding, Instructions, Statement, Swap, swapped
from memoryhub.evolution.proposals.editing import (
    EDIT_CHARACTERS,
    NoChange,
    body_of,
    checked,
    edited,
    with_body,
    with_section,
)
from memoryhub.harness.folding import fold
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.text.terms import sentences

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
    """A piece of text that a proposer adds or replaces, and the cards that it rests on."""

    new: str
    cards: Sequence[Card]
    old: str = ""
    # Statements that stay in the skill, though it may contradict them.
    contradicts: Sequence[str] = ()
    # The lesson, where that corrected a statement and was not appended.
    lesson: str = ""

    @property
    def digest(self) -> str:
        """A hash by which a rejected edit is known again. A lesson has the same one, appended or swapped in."""
        old, new = ("", self.lesson) if self.lesson else (self.old, self.new)
        return sha256_of(json.dumps([fold(old), fold(new)]))


@dataclass(frozen=True)
class Change:
    bundle: Bundle
    passages: Sequence[Passage]
    hypothesis: str


def new_skill(name: str, cards: Sequence[Card]) -> Bundle:
    """An empty skill, described by the first card's cue, for a cluster that has no skill to edit."""
    cue = cards[0].cue.replace("<", "").replace(">", "")
    description = json.dumps(f"Use for requests like this: {cue}", ensure_ascii=False)
    return Bundle.from_texts({SKILL_MD: f"---\nname: {name}\ndescription: {description}\n---\n"})


def append_lessons(
    base: Bundle,
    cards: Sequence[Card],
    material: ProposerInput,
    *,
    offered: Collection[str],
    wrong_answers: Callable[[Card], Sequence[str]],
) -> Change:
    """Put each lesson in place of the fact that it corrects, or else append it.

    `offered` has the digests of rejected or waiting edits. `wrong_answers(card)` gives what its failed runs answered.
    """
    body, lessons = body_of(base), dict[str, tuple[Passage, Finding]]()
    instructions = Instructions(body)
    for lesson in _usable_lessons(base, cards, material):
        if len(lessons) == MOST_LESSONS:
            break
        if lesson.digest in offered or lesson.digest in lessons:
            continue
        [card] = lesson.cards
        found = instructions.contradicted_by(card.lesson, question=card.cue, wrong_answers=wrong_answers(card))
        if not (swap := found.swap) or Passage(_corrected(swap.statement, [swap]), []).digest not in offered:
            lessons[lesson.digest] = lesson, found
    if not lessons:
        raise NoChange("No card has a lesson that is new: each is in the skill, was offered before, or cannot be used.")

    swaps = _undisputed([found.swap for _, found in lessons.values() if found.swap])
    passages = [_placed(lesson, found, swaps) for lesson, found in lessons.values()]
    statements = {swap.statement for swap in swaps}
    body = swapped(body, (((each.start, each.start + len(each.text)), _corrected(each, swaps)) for each in statements))
    if appended := [passage.new for passage in passages if not passage.old]:
        body = with_section(body, HEADING, "\n".join(appended), keep=True)
    counts = {"corrected fact": len(swaps), "more lesson": len(appended)}
    changes = " and ".join(f"{count} {name}{pluralize(count)}" for name, count in counts.items() if count)
    hypothesis = f"With {changes}, the skill passes source cases that it fails now, and loses no others."
    return Change(checked(base, with_body(base, body)), passages, hypothesis)


def _usable_lessons(base: Bundle, cards: Sequence[Card], material: ProposerInput) -> Iterator[Passage]:
    body = body_of(base)
    known = fold(body)
    for card in cards:
        text = card.lesson if card.stands_alone else f"For a request like “{card.cue}”: {card.lesson}"
        is_clean = HIDDEN not in material.screened(card.lesson) and material.screened(text) == text
        if fold(text) not in known and is_clean and not changes_what_may_run(base, with_body(base, f"{body}\n{text}")):
            yield Passage(text, [card])


def _undisputed(swaps: Sequence[Swap]) -> set[Swap]:
    """Where two corrections disagree, neither is made."""
    rivals = defaultdict[tuple[Statement, int], set[Swap]](set)
    for swap in swaps:
        rivals[swap.statement, swap.span[1]].add(swap)
    return {swap for each in rivals.values() if len(each) == 1 for swap in each}


def _placed(lesson: Passage, found: Finding, swaps: Collection[Swap]) -> Passage:
    doubts = [_corrected(statement, swaps) for statement in found.doubts]
    if (swap := found.swap) is None:
        return Passage(lesson.new, lesson.cards, contradicts=doubts)
    new = _corrected(swap.statement, swaps)
    if swap not in swaps:
        return Passage(lesson.new, lesson.cards, contradicts=[new, *doubts])
    return Passage(new, lesson.cards, swap.statement.text, doubts, lesson.new)


def _corrected(statement: Statement, swaps: Collection[Swap]) -> str:
    return swapped(statement.text, ((swap.span, swap.value) for swap in swaps if swap.statement == statement))


def reflect(
    base: Bundle,
    cards: Sequence[Card],
    ask: Ask,
    *,
    offered: Collection[str],
    rejected: Sequence[str],
    is_wary: bool,
    notes: Sequence[str] = (),
) -> Change:
    """Have a model make one small edit to a skill, taught by the cards.

    Pass `is_wary` if the cards' runs held prompt injections, which the model may have obeyed.
    """
    body, cards = body_of(base), cards[:MOST_LESSONS]
    shown = [{"number": number, "cue": card.cue, "lesson": card.lesson} for number, card in enumerate(cards, start=1)]
    skill = {"description": read_manifest(base).description, "instructions": body}
    # Not why they were rejected: a reviewer's reason can speak of the holdout.
    earlier = {"rejected_edits": [*rejected]} | ({"reviewers_notes_on_earlier_edits": [*notes]} if notes else {})
    answer = ask(PROMPT, {**skill, "cards": shown, **earlier})
    old, new, description, hypothesis = (text_at(answer, name) for name in ("old", "new", "description", "hypothesis"))
    if is_wary:
        new, description = without_injections(new), without_injections(description)
    passage = Passage(new, [cards[number - 1] for number in numbers_at(answer, "cards", most=len(cards))], old)
    if not answer:
        raise NoChange("The model's reply could not be read, or was cut off.")
    changed = with_body(base, edited(body, old, new), description)
    if not hypothesis or not passage.cards:
        raise NoChange("The model's edit had no hypothesis, or rested on no card.")
    if any(is_guess(sentence) for sentence in sentences(new) if sentence not in body):
        raise NoChange("The model's edit called itself a guess.")
    if passage.digest in offered:
        raise NoChange("The model's edit was offered before.")
    return Change(checked(base, changed), [passage], hypothesis[:1000])
