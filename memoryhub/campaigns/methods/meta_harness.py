"""Meta-Harness: the proposer looks through all that was tried, and may rewrite any file of the target."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from memoryhub.bundles.bundle import is_served, text_of_file
from memoryhub.campaigns.attempts import Proposed, with_files
from memoryhub.campaigns.methods.recipe import TEXT_KINDS, Effort, Recipe
from memoryhub.campaigns.models import Attempt, Batch, Campaign, Stage
from memoryhub.campaigns.search import traces
from memoryhub.campaigns.search.context import CampaignContext
from memoryhub.evolution.model_calls import text_at
from memoryhub.evolution.proposals.editing import NoChange
from memoryhub.harness.kinds import RUNNABLE, Kind

MOST_QUERIES = 6
PROMPT = (
    "You improve a component of an agent: its success first, then the context that it takes. `attempts` lists all "
    "that was tried. To look closer, give one query: "
    '{"query": "source", "attempt": N} for its files; {"query": "scores", "attempt": N} for its result on each case; '
    'or {"query": "trace", "attempt": N, "case": KEY} for one whole run. Your queries so far are in `read`, and '
    "`queries_left` says how many remain. When you are ready, give instead `parent`, the number of the attempt to "
    "build on; `files`, the whole new text of each file that changes, or null to delete it; and `hypothesis`, one "
    "sentence on what will change, which a test could prove false. In SKILL.md's frontmatter, "
    "only the description and the config may change."
)

# Every attempt so far, with its batch. A dropped one has none.
_Archive = Mapping[Attempt, Batch | None]


def search(context: CampaignContext) -> None:
    """Have the proposer rewrite the target again and again. All attempts get the same cases, for one frontier."""
    cases = context.cases()
    archive: dict[Attempt, Batch | None] = {context.base: context.run(Stage.TOURNAMENT, context.base, cases)}
    for _ in context.rounds():
        for candidate in range(context.campaign.candidates):
            attempt = (
                _propose(context, str(candidate), archive)
                if context.has_proposer
                else context.await_attempt(len(archive))
            )
            archive[attempt] = None if attempt.is_dropped else context.run(Stage.TOURNAMENT, attempt, cases)
            if (after := archive[attempt]) and attempt.parent and (before := archive[attempt.parent]):
                context.compare(attempt, before, after)
                context.set_best(_best(archive))


def _best(archive: _Archive) -> Attempt:
    scores = {attempt: (batch.passed, -attempt.context_tokens) for attempt, batch in archive.items() if batch}
    return max(scores, key=scores.__getitem__)


def _propose(context: CampaignContext, key: str, archive: _Archive) -> Attempt:
    by_number = {attempt.number: attempt for attempt, batch in archive.items() if batch}
    queries: list[dict[str, Any]] = []

    def request() -> dict[str, Any]:
        read = [{"query": query, "result": _look_up(query, archive, by_number)} for query in queries]
        listing = [_listed(attempt, batch) for attempt, batch in archive.items()]
        return {"attempts": listing, "read": read, "queries_left": MOST_QUERIES - len(queries)}

    while "query" in (answer := context.ask(f"{key}/{len(queries)}", PROMPT, request)) and len(queries) < MOST_QUERIES:
        queries.append(answer)
    parent = _named(answer.get("parent"), by_number) or _best(archive)
    return context.attempt(key, parent, partial(_rewritten, parent, answer))


def _rewritten(parent: Attempt, answer: dict[str, Any]) -> Proposed:
    if not isinstance(files := answer.get("files"), dict) or not files:
        raise NoChange("The proposer changed no file.")
    return Proposed(with_files(parent.bundle, files), text_at(answer, "hypothesis"))


def _listed(attempt: Attempt, batch: Batch | None) -> dict[str, Any]:
    return {
        "attempt": attempt.number,
        "parent": attempt.parent and attempt.parent.number,
        "hypothesis": attempt.hypothesis,
        "context_tokens": attempt.context_tokens,
        **({"passed": batch.passed, "of": batch.total} if batch else {"dropped": attempt.reason}),
    }


def _look_up(query: dict[str, Any], archive: _Archive, by_number: Mapping[int, Attempt]) -> Any:
    if (attempt := _named(query.get("attempt"), by_number)) is None or (batch := archive[attempt]) is None:
        return "No such attempt was run."
    match query["query"]:
        case "source":
            return {path: text_of_file(content) for path, content in attempt.bundle.files.items() if is_served(path)}
        case "scores":
            return batch.results
        case "trace":
            trial = traces.trials_of(batch).filter(case__key=text_at(query, "case")).first()
            return traces.graded(trial) | {"steps": trial.steps} if trial else "It ran no such case."
    return "The queries are source, scores and trace."


def _named(number: object, by_number: Mapping[int, Attempt]) -> Attempt | None:
    return by_number.get(number) if type(number) is int else None


def _effort(campaign: Campaign) -> Effort:
    attempts = campaign.rounds * campaign.candidates
    return Effort((1 + attempts) * campaign.batch, attempts * (1 + MOST_QUERIES))


RECIPE = Recipe(
    search,
    _effort,
    "The proposer reads earlier sources, scores and raw traces, and may rewrite any file. It can be an outside agent.",
    kinds=TEXT_KINDS | RUNNABLE | {Kind.WORKING_STATE},
    needs_proposer=None,
    options=("candidates",),
)
