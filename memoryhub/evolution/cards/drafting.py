"""Draft a card from a failure: from its correction, or from what a model finds in a successful run of a like task."""

import re
from contextlib import suppress
from functools import partial

from django.utils.text import Truncator

from memoryhub.accounts.access import Actor
from memoryhub.evolution.cards.contrasts import contrast_of, successes_like
from memoryhub.evolution.cards.library import write_card
from memoryhub.evolution.clusters.grouping import term_vectors
from memoryhub.evolution.corrections import correction_of
from memoryhub.evolution.material import HIDDEN, ProposerInput, injections_in
from memoryhub.evolution.model_calls import Asker, text_at
from memoryhub.evolution.models import Maker
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.lib.text.prompt_injection import looks_like_injection
from memoryhub.lib.text.terms import sentences
from memoryhub.runs.models import Run
from skills.models import Skill

PROMPT = (
    "Two runs of like tasks are given: one failed and one succeeded. Say what the difference teaches, in words that "
    "hold for other users too: `cue`, when it applies; `lesson`, what to do; and `difference`, how the two runs "
    "differed. Do not guess: unless the runs show that this decided the outcome, give an empty `lesson`."
)
_CUE_CHARACTERS = 200
_SAME_WORDS = 0.6
# A correction shorter than this, such as "No, 45 days", needs its question.
_WHOLE_STATEMENT = re.compile(r"(?i)\A(?!(?:no|it|that|they)\b)(?:\S+\s+){3}|[\u4e00-\u9fff]{6}")
_OF_ONE_USER = re.compile(r"[\w-]*\d[\w-]{3,}|[\w-]{3,}\d[\w-]*", re.ASCII)


def draft_card(run: Run, material: ProposerInput, asker: Asker | None, *, skill: Skill | None, actor: Actor) -> None:
    """Write a card from a failed run, unless it has no contrast, or its contrast teaches nothing.

    Two runs differ in many ways, and no rule can tell which one mattered. So only a model compares them.
    """
    write = partial(write_card, skill=skill, actor=actor)
    with suppress(Invalid, NotFound):
        if correction := correction_of(run):
            if HIDDEN not in material.screened(correction.text):
                cue = cue_for(run.messages[correction.asked_at - 1]["content"], material)
                stands_alone = bool(_WHOLE_STATEMENT.search(correction.text))
                contrast = contrast_of(failed=run)
                write(contrast, cue=cue, lesson=correction.text, stands_alone=stands_alone, made_by=Maker.RULE)
        elif asker and (successful := _closest_success(run, material)):
            cue, lesson, difference = _by_model(run, successful, material, asker)
            contrast = contrast_of(failed=run, successful=successful, difference=difference)
            write(contrast, cue=cue, lesson=lesson, made_by=Maker.MODEL)


def without_injections(text: str) -> str:
    """The text, less each sentence that looks like a prompt injection. Empty if the rest still does."""
    if not looks_like_injection(text):
        return text
    lines = (
        " ".join(sentence for sentence in sentences(line) if not looks_like_injection(sentence))
        for line in text.splitlines()
    )
    rest = "\n".join(filter(None, lines))
    return "" if looks_like_injection(rest) else rest


def _closest_success(run: Run, material: ProposerInput) -> Run | None:
    """A cluster can be broad, so a run of another task must also ask in much the same words."""
    others = list(successes_like(run))
    own, *vectors = term_vectors([each.opening for each in (run, *others)])
    alike = {
        each: 2 if each.task_hash == run.task_hash else float(own @ vector)
        for each, vector in zip(others, vectors, strict=True)
    }
    close = sorted((each for each in others if alike[each] >= _SAME_WORDS), key=lambda each: -alike[each])
    return next(material.admit(close), None)


def cue_for(request: str, material: ProposerInput) -> str:
    """Make a card's cue of a user's request: cut short, with no ids, hidden text or prompt injection."""
    cue = _OF_ONE_USER.sub("…", without_injections(material.screened(request)[: 4 * _CUE_CHARACTERS]))
    return Truncator(cue).chars(_CUE_CHARACTERS)


def _by_model(failed: Run, successful: Run, material: ProposerInput, asker: Asker) -> tuple[str, str, str]:
    runs = {"failed": failed, "successful": successful}
    notes = {f"note_on_{side}": material.screened(run.note)[:1000] for side, run in runs.items() if run.note}
    answer = asker.ask(PROMPT, {side: material.transcript(run) for side, run in runs.items()} | notes)
    cue, lesson, difference = (text_at(answer, name) for name in ("cue", "lesson", "difference"))
    if injections_in(failed) or injections_in(successful):
        cue, lesson = without_injections(cue), without_injections(lesson)  # The model may have obeyed them.
    return cue, lesson, difference
