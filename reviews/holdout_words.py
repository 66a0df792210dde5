"""Blank the holdout's words in a reviewer's note, so that the version's author may read the rest."""

import re
from collections.abc import Iterable, Iterator, Sequence

from memoryhub.bundles.diff import tokens_of
from memoryhub.evals.models import FrozenCase
from memoryhub.evals.specs import Role
from memoryhub.harness.folding import fold
from memoryhub.harness.matching import texts_in
from memoryhub.lib.text.terms import telling_terms, terms
from reviews.models import Pair

BLANK = "[…]"
# A note needs these to say which answer it means.
_SIDES = {*terms("left right answer 左边 右边 回答")}
# So many words in a row are a quotation, however common each is.
_QUOTATION = 3
_BLANKS = re.compile(rf"{re.escape(BLANK)}(?:[^\w\[]*{re.escape(BLANK)})+")


def without_holdout(note: str, pair: Pair) -> str:
    """The note, less each word and phrase that it shares with a holdout pair which its writer was given.

    Going by words also catches a quotation that is partial or reordered. A paraphrase it cannot catch.
    """
    holdout = pair.review.pairs.filter(case__role=Role.HOLDOUT).select_related("case", "left", "right")
    texts = [text for each in holdout for text in (*_texts_of(each.case), *_outputs_of(each))]
    if pair.case.role != Role.HOLDOUT:
        # The author can open this pair, so its own words tell them nothing.
        return _blanked(note, texts, known=[*_texts_of(pair.case), *_outputs_of(pair)])
    return _blanked(note, texts, known=[])


def _texts_of(case: FrozenCase) -> Iterator[str]:
    checked = [check.get("value") for check in case.checks]
    yield from texts_in([case.key, case.text, case.expected, case.tags, checked, case.environment])
    yield from case.environment.get("files", ())


def _outputs_of(pair: Pair) -> Iterator[str]:
    for trial in (pair.left, pair.right):
        yield from texts_in([trial.output, [[step.name, step.arguments, step.result] for step in trial.actions]])
        yield from (f"{file.path} {file.excerpt}" for file in trial.files)


def _blanked(note: str, secret: Iterable[str], *, known: Iterable[str]) -> str:
    tokens = tokens_of(note)
    places = [place for place, token in enumerate(tokens) if token[0].isalnum()]
    words = [tokens[place] for place in places]
    hidden = _marks("\n".join(secret)) - _marks("\n".join(known)) - _SIDES
    for start in range(len(words)):
        for size in range(1, _QUOTATION + 1):
            if not hidden.isdisjoint(_marks_of_run(words[start : start + size])):
                for place in places[start : start + size]:
                    tokens[place] = BLANK
    return _BLANKS.sub(BLANK, "".join(tokens))


def _marks(text: str) -> set[str]:
    """All that would show a note to draw on the text."""
    words = [token for token in tokens_of(fold(text)) if token[0].isalnum()]
    runs = zip(*(words[skip:] for skip in range(_QUOTATION)), strict=False)
    return telling_terms(text) | {" ".join(run) for run in runs}


def _marks_of_run(words: Sequence[str]) -> set[str]:
    """What these words are known by as a whole. Two Chinese characters make a term."""
    if len(words) == _QUOTATION:
        return {fold(" ".join(words))}
    return telling_terms("".join(words))
