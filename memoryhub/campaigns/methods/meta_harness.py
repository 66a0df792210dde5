"""Meta-Harness: the proposer looks through all that was tried, and may rewrite any file of the harness."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from memoryhub.bundles.bundle import is_served, text_of_file
from memoryhub.campaigns.attempts import Proposed, with_files
from memoryhub.campaigns.methods.recipe import TEXT_KINDS, Effort, Recipe
from memoryhub.campaigns.models import Attempt, Batch, Campaign, Stage
from memoryhub.campaigns.search import traces
from memoryhub.campaigns.search.batches import ARM
from memoryhub.campaigns.search.context import CampaignContext
from memoryhub.evolution.model_calls import text_at
from memoryhub.evolution.proposals.editing import NoChange
from memoryhub.harness.kinds import RUNNABLE, Kind
from skills.models import Version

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
_OF_OTHERS = (
    " An attempt changes one of `components`, by default the first, and keeps what its parent changed in the others. "
    "To read or change another, add `component` with its name."
)
KINDS = TEXT_KINDS | RUNNABLE | {Kind.WORKING_STATE}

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


def editable(campaign: Campaign) -> list[str]:
    """The names of the components that a proposer may rewrite, with the campaign's own first."""
    others = (each.name for each in campaign.frozen_setup.harnesses[ARM] if each.kind in KINDS)
    return list(dict.fromkeys([campaign.skill.name, *others]))


def origin_for(campaign: Campaign, name: str) -> Version:
    """The version that an edit of this component starts from. With no name, it is the campaign's own."""
    if name and name not in (names := editable(campaign)):
        raise NoChange(f"The components that can be changed are {', '.join(names)}.")
    return campaign.origin_named(name) if name else campaign.base


def _best(archive: _Archive) -> Attempt:
    scores = {attempt: (batch.passed, -attempt.context_tokens) for attempt, batch in archive.items() if batch}
    return max(scores, key=scores.__getitem__)


def _propose(context: CampaignContext, key: str, archive: _Archive) -> Attempt:
    by_number = {attempt.number: attempt for attempt, batch in archive.items() if batch}
    campaign, queries = context.campaign, list[dict[str, Any]]()
    names = editable(campaign)
    prompt, components = (PROMPT + _OF_OTHERS, {"components": names}) if names[1:] else (PROMPT, {})

    def request() -> dict[str, Any]:
        read = [{"query": query, "result": _look_up(campaign, query, archive, by_number)} for query in queries]
        listing = [_listed(attempt, batch) for attempt, batch in archive.items()]
        return {"attempts": listing, "read": read, "queries_left": MOST_QUERIES - len(queries), **components}

    while "query" in (answer := context.ask(f"{key}/{len(queries)}", prompt, request)) and len(queries) < MOST_QUERIES:
        queries.append(answer)
    parent = _named(answer.get("parent"), by_number) or _best(archive)
    name = text_at(answer, "component")
    origin = origin_for(campaign, name if name in names else "")
    return context.attempt(key, parent, partial(_rewritten, campaign, parent, answer), of=origin)


def _rewritten(campaign: Campaign, parent: Attempt, answer: dict[str, Any]) -> Proposed:
    bundle = parent.bundle_of(origin_for(campaign, text_at(answer, "component")))
    if not isinstance(files := answer.get("files"), dict) or not files:
        raise NoChange("The proposer changed no file.")
    return Proposed(with_files(bundle, files), text_at(answer, "hypothesis"))


def _listed(attempt: Attempt, batch: Batch | None) -> dict[str, Any]:
    return {
        "attempt": attempt.number,
        "parent": attempt.parent and attempt.parent.number,
        "component": attempt.origin.skill.name,
        "hypothesis": attempt.hypothesis,
        "context_tokens": attempt.context_tokens,
        **({"passed": batch.passed, "of": batch.total} if batch else {"dropped": attempt.reason}),
    }


def _look_up(campaign: Campaign, query: dict[str, Any], archive: _Archive, by_number: Mapping[int, Attempt]) -> Any:
    if (attempt := _named(query.get("attempt"), by_number)) is None or (batch := archive[attempt]) is None:
        return "No such attempt was run."
    match query["query"]:
        case "source":
            if (name := text_at(query, "component")) not in ("", *editable(campaign)):
                return "It has no such component."
            files = attempt.bundle_of(origin_for(campaign, name)).files
            return {path: text_of_file(content) for path, content in files.items() if is_served(path)}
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
    kinds=KINDS,
    needs_proposer=None,
    options=("candidates",),
)
