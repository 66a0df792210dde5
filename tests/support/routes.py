"""Every route of the site, filled in with a project's real objects.

A new route is walked without being listed here. One with a new kind of parameter fails until `_values` has it.
"""

import itertools
from dataclasses import dataclass
from uuid import UUID

from django.urls import URLResolver, get_resolver, reverse
from django.utils import timezone

from memoryhub.accounts import invitations, passwords, single_sign_on
from memoryhub.accounts.access import Right
from memoryhub.accounts.models import GroupRole, Invitation, Token
from memoryhub.campaigns.models import Batch, Campaign
from memoryhub.evals.cases import suites
from memoryhub.evals.models import Artifact, Case, Experiment, FrozenCase, HeldUpload, Judge, Trial
from memoryhub.evals.specs import parse_case
from memoryhub.evolution import playground
from memoryhub.evolution.cards import library
from memoryhub.evolution.cards.contrasts import contrast_of
from memoryhub.evolution.case_writing import requesting as case_writing
from memoryhub.evolution.clusters import assigning
from memoryhub.evolution.models import Card, Cluster, Proposal
from memoryhub.evolution.proposals import requesting
from memoryhub.memory.curation import subject_links
from memoryhub.memory.models import Extraction, Memory, MemoryConflict, Subject
from memoryhub.memory.writing import extraction
from memoryhub.metrics.catalog import CHARTS
from memoryhub.notices.models import Delivery, Notice, Webhook
from memoryhub.privacy import erasing
from memoryhub.privacy.models import Erasure
from memoryhub.privacy.subject_data import Request
from memoryhub.runs.formats.reported import parse_run
from memoryhub.runs.models import Import, Run
from reviews import releasing
from reviews.blinding import Reader
from reviews.models import Review
from skills.models import Exchange, Suggestion, Version
from skills.production import intake
from skills.releases import environments
from skills.versions import suggestions
from tests.evals.judges.samples import ensure_judge
from tests.memory.writes import write
from tests.notices.samples import add_webhook
from tests.skills.components import POLICY, bundle
from tests.support import campaigns
from tests.support.database import undone
from tests.support.team import skill_md

_RESOURCES = {
    "campaigns": Campaign,
    "cards": Card,
    "cases": Case,
    "clusters": Cluster,
    "conflicts": MemoryConflict,
    "deliveries": Delivery,
    "erasures": Erasure,
    "exchanges": Exchange,
    "extractions": Extraction,
    "groups": GroupRole,
    "invitations": Invitation,
    "judges": Judge,
    "memories": Memory,
    "notices": Notice,
    "proposals": Proposal,
    "reviews": Review,
    "subjects": Subject,
    "suggestions": Suggestion,
    "tokens": Token,
    "trajectories": Run,
    "webhooks": Webhook,
}
# The secret of each furnished project's link for its subject.
_LINKS = {}


@dataclass(frozen=True)
class Route:
    name: str
    path: str

    @property
    def is_api(self):
        return self.path.startswith("/api/v1/")


def every_route(team, *, most=None):
    """With `most`, each parameter takes only so many of its values."""
    routes, homes = [], dict(FrozenCase.objects.values_list("id", "experiment"))
    for name, parameters in _named_patterns(get_resolver(), ()):
        choices = [list(_values(team, name, parameter))[:most] for parameter in parameters]
        assert all(choices), f"This project has nothing to fill the route {name} with."
        for values in itertools.product(*choices):
            filled = dict(zip(parameters, values, strict=True))
            if most or not _is_one_more_mismatch(filled, homes):
                routes.append(Route(name, reverse(name, kwargs=filled)))
    return routes


def _is_one_more_mismatch(filled, homes):
    """Each evaluation is asked for its own cases and for one of another's, but not for all of those."""
    if not {"evaluation", "case_id"} <= filled.keys():
        return False
    stranger = next((case for case, home in homes.items() if home != filled["evaluation"]), None)
    return homes[filled["case_id"]] != filled["evaluation"] and filled["case_id"] != stranger


def fetch(client, method, path, data=None):
    """The status and the text of a reply. Whatever the request changed is undone."""
    with undone():
        response = getattr(client, method)(path, data)
        body = b"".join(response.streaming_content) if response.streaming else response.content
    client.cookies.pop("messages", None)
    return response.status_code, f"{response.get('Location', '')}\n{body.decode(errors='replace')}"


def probe(client, route):
    """What a route says to a GET and, unless that gave a page, which a POST would only draw again, to an empty POST."""
    yield "get", (reply := fetch(client, "get", route.path))
    if (route.is_api or reply[0] != 200) and route.name != "sign-out":
        yield "post", fetch(client, "post", route.path)


def _named_patterns(resolver, inherited):
    for entry in resolver.url_patterns:
        parameters = (*inherited, *entry.pattern.regex.groupindex)
        if isinstance(entry, URLResolver):
            yield from _named_patterns(entry, parameters)
        else:
            yield entry.name, parameters


def _values(team, route, parameter):
    def ids(model):
        return model.objects.order_by("-created_at", "id").values_list("id", flat=True)

    match parameter:
        case "project":
            return [team.project.slug]
        case "name" if "endpoint" in route:
            return [team.endpoint.name]
        case "environment" | "name" if parameter == "environment" or "environment" in route:
            return ["staging"]
        case "skill" | "name":
            return [team.skill.name]
        case "release" | "number" if "release" in route:
            return team.project.releases.values_list("number", flat=True)
        case "version" | "number":
            return Version.objects.filter(skill=team.skill).values_list("number", flat=True)
        case "path":
            return ["SKILL.md"]
        case "run_id":
            return ids(Run)
        case "import_id":
            return ids(Import)
        case "step":
            return [1]
        case "chart":
            return CHARTS
        case "webhook_id" | "delivery_id" | "notice_id":
            return ids({"webhook_id": Webhook, "delivery_id": Delivery, "notice_id": Notice}[parameter])
        case "entry" | "conflict_id" | "receipt" | "subject":
            return ids(
                {"entry": Memory, "conflict_id": MemoryConflict, "receipt": Erasure, "subject": Subject}[parameter]
            )
        case "card" | "cluster":
            return ids(Card if parameter == "card" else Cluster)
        case "campaign" | "batch":
            return ids(Campaign if parameter == "campaign" else Batch)[:1]
        case "attempt":
            return [1]
        case "subject_hash":
            return Subject.objects.values_list("hash", flat=True)
        case "secret" if route in ("invitation", "reset-password"):
            return [_LINKS[team.project.id, route]]
        case "invitation_id" | "group_id":
            return ids(Invitation if parameter == "invitation_id" else GroupRole)
        case "secret":
            return [_LINKS[team.project.id]]
        case "copy_format":
            return ["json", "md"]
        case "position":
            return [1, 2]
        case "file_format":
            return ["csv", "jsonl"]
        case "username":
            return [team.viewer.user.username]
        case "evaluation":
            return ids(Experiment).exclude(evaluation=None)
        case "case_id":
            return (
                ids(FrozenCase).exclude(experiment__evaluation=None)
                if route.startswith("result")
                else ids(Case).filter(suite=team.skill.suite)
            )
        case "side":
            return ["left"]
        case "file_number":
            return [1]
        case "file_id":
            return ids(Artifact)
        case "lease":
            return [UUID(int=0)]
        case "upload_id" | "baseline_id":
            return ids(HeldUpload)
        case "exchange_id":
            return ids(Exchange)
        case "judge_id":
            return ids(Judge)
        case "suggestion_id":
            return ids(Suggestion)
        case "token_id":
            return ids(Token)
        case "id" if route.startswith("api-evaluations"):
            return ids(Experiment).exclude(evaluation=None)
        case "id":
            return ids(_RESOURCES[route.split("-")[1]])
    raise AssertionError(f"Say which values the parameter {parameter!r} of the route {route} takes.")


def add_produced_file(trial):
    """One that has the text of the trial's case in it."""
    Artifact.objects.create(trial=trial, path="答案.txt", content=f"{trial.case.text} {trial.output}".encode())
    Trial.objects.filter(case=trial.case).update(deeds="wrote a file")


def _add_campaign(team):
    """One that has found a change, on a skill of its own."""
    script, team.model.script = team.model.script, campaigns.knows_topics
    skill = team.draft("Knows nothing", name="topics").skill
    campaigns.add_topics(team, skill, ["运费"], each=6)
    assert campaigns.run(team, "lessons", skill=skill, rounds=1, batch=1).winner
    team.model.script = script


def furnish(team, actor):
    """Add one of each thing that some route needs, and that the review loop does not make."""
    erasing.erase(Request(subject="gone"), actor=team.admin, reason="They asked.")
    content = "question,answer\n退货期限是多久？,30 天\nHow much is shipping?,$5\n".encode()
    HeldUpload.objects.create(suite=team.skill.suite, owner=actor.user, filename="cases.csv", content=content)
    Import.objects.create(project=team.project, started_by=actor.user, finished_at=timezone.now(), problem="Not a run.")
    trials = Trial.objects.order_by("-experiment__created_at", "id")
    add_produced_file(trials.filter(case__role="holdout").exclude(output="").first() or trials.first())
    add_webhook(team)
    ensure_judge(team)
    call = {"id": "1", "function": {"name": "find_order", "arguments": '{"order": "W0012345"}'}}
    messages = [
        {"role": "user", "content": "我的订单在哪里？" * 20, "skills": [{"name": team.skill.name, "version": 1}]},
        {"role": "assistant", "tool_calls": [call], "state": {"goal": "Find the order"}, "memories": ["Prefers email"]},
        {"role": "tool", "tool_call_id": "1", "content": "unbroken" * 50},
        {"role": "assistant", "content": "我不知道。"},
    ]
    run = {"id": "a-run", "messages": messages, "success": False, "safety_incident": True, "feedback": "thumbs_down"}
    intake.take_runs([parse_run(run | {"subject": "顾客-1"})], actor=team.agent)
    lives = {"subject": "顾客-1", "trajectory": "a-run", "step": 1}
    write(team, "我对花生过敏。" * 20, type="constraint", key="unbroken" * 10, **lives)
    write(team, "Lives in Oslo", **lives)
    write(team, "Lives in Bergen", **lives)
    extraction.start(Run.objects.get(external_id="a-run"), actor=team.admin)
    supporting = Run.objects.filter(external_id="a-run")
    suggestions.suggest(bundle(POLICY), actor=team.agent, reason="退款太多。" * 20, runs=supporting)
    assigning.cluster_some(team.project)
    contrast = contrast_of(failed=Run.objects.get(external_id="a-run"), difference="订单在路上。" * 20)
    library.write_card(contrast, cue="unbroken" * 30, lesson="先查订单。" * 20, skill=team.skill, actor=team.author)
    requesting.start(actor=team.author, method="cards", skill_name=team.skill.name)
    _add_campaign(team)
    environments.add_environment("staging", actor=team.admin)
    releasing.make_release([team.draft("A part", name=name) for name in ("part-a", "part-b")], actor=team.author)
    is_blind = Reader(actor).hidden.intersection(team.skill.versions.values_list("id", flat=True))
    asker = actor if actor.can(Right.AUTHOR) and not is_blind else team.author
    team.work(playground.ask(team.skill.versions.last(), actor=asker, text=skill_md("An edit"), message="在吗？" * 30))
    proposed = parse_case({"role": "holdout", "input": "发票怎么开？" * 20, "expected": "unbroken" * 20})
    suites.propose_case(team.skill.suite, proposed, actor=team.admin, written_by="scripted-1")
    case_writing.stop(case_writing.start(team.skill, actor=team.admin).skill, actor=team.admin)
    single_sign_on.map_group("客服-" + "unbroken" * 10, "viewer", actor=team.admin)
    _LINKS[team.project.id, "invitation"] = invitations.invite("viewer", actor=team.admin)[1].split("/")[-2]
    _LINKS[team.project.id, "reset-password"] = passwords.issue_link(team.viewer.user, actor=team.admin).split("/")[-2]
    _LINKS[team.project.id] = subject_links.issue_link(Subject.objects.get(), actor=team.admin)
