from typing import Any

from django.urls import URLPattern, path
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.routers import SimpleRouter

from memoryhub.api.base import Resource
from memoryhub.api.resources import metrics, otlp, overview, runs
from memoryhub.api.resources.learning import campaigns, cards, clusters, proposals
from memoryhub.api.resources.memory import experience, memories, recall, subjects
from memoryhub.api.resources.reviewing import evaluations, judges, reviews, runners
from memoryhub.api.resources.settings import audit, endpoints, install_links, invitations, members, notices, projects
from memoryhub.api.resources.skills import cases, environments, harness, playground, proposed_cases, releases, skills
from memoryhub.api.resources.skills.transitions import Transitions
from memoryhub.api.resources.skills.versions import Versions

PROJECT = "projects/<slug:project>"
SKILL = f"{PROJECT}/skills/<str:name>"

router = SimpleRouter(use_regex_path=False)
# First, since routes are tried in order, and agents ask for `resolve` the most.
router.register(f"{PROJECT}/skills", skills.Skills, "api-skills")
router.register("projects", projects.Projects, "api-projects")
router.register(f"{PROJECT}/members", members.Members, "api-members")
router.register(f"{PROJECT}/members/<str:username>/reset-link", invitations.ResetLinks, "api-resets")
router.register(f"{PROJECT}/invitations", invitations.Invitations, "api-invitations")
router.register(f"{PROJECT}/groups", invitations.Groups, "api-groups")
router.register(f"{PROJECT}/tokens", members.Tokens, "api-tokens")
router.register(f"{PROJECT}/install-links", install_links.InstallLinks, "api-tokens-links")
router.register(f"{PROJECT}/endpoints", endpoints.Endpoints, "api-endpoints")
router.register(f"{SKILL}/versions", Versions, "api-versions")
router.register(f"{SKILL}/versions", Transitions, "api-lifecycle")
router.register(f"{SKILL}/cases", cases.Cases, "api-cases")
router.register(f"{SKILL}/proposed-cases", proposed_cases.ProposedCases, "api-cases-proposed")
router.register(f"{SKILL}/case-writing", proposed_cases.Writing, "api-writing")
router.register(f"{SKILL}/playground", playground.Exchanges, "api-exchanges")
router.register(f"{PROJECT}/releases", releases.Releases, "api-releases")
router.register(f"{PROJECT}/environments", environments.Environments, "api-environments")
router.register(f"{PROJECT}/adoptions", skills.Adoptions, "api-adoptions")
router.register(f"{PROJECT}/suggestions", harness.Suggestions, "api-suggestions")
router.register(f"{PROJECT}/evaluations", evaluations.Evaluations, "api-evaluations")
router.register(f"{PROJECT}/claims", runners.Claims, "api-claims")
router.register(f"{PROJECT}/judges", judges.Judges, "api-judges")
router.register(f"{PROJECT}/calibration", judges.Calibration, "api-calibration")
router.register(f"{PROJECT}/queue", reviews.Queue, "api-queue")
router.register(f"{PROJECT}/reviews", reviews.Reviews, "api-reviews")
router.register(f"{PROJECT}/trajectories", runs.Runs, "api-trajectories")
router.register(f"{PROJECT}/outcomes", runs.Outcomes, "api-outcomes")
router.register(f"{PROJECT}/memories", memories.Memories, "api-memories")
router.register(f"{PROJECT}/conflicts", memories.Conflicts, "api-conflicts")
router.register(f"{PROJECT}/memories", recall.Recalls, "api-recall")
router.register(f"{PROJECT}/subjects", subjects.Subjects, "api-subjects")
router.register(f"{PROJECT}/subject-memory", subjects.OwnMemory, "api-subject-memory")
router.register(f"{PROJECT}/erasures", subjects.Erasures, "api-erasures")
router.register(f"{PROJECT}/experience", experience.Experiences, "api-experience")
router.register(f"{PROJECT}/extractions", memories.Extractions, "api-extractions")
router.register(f"{PROJECT}/memory-health", metrics.MemoryHealth, "api-health")
router.register(f"{PROJECT}/clusters", clusters.Clusters, "api-clusters")
router.register(f"{PROJECT}/cards", cards.Cards, "api-cards")
router.register(f"{PROJECT}/proposals", proposals.Proposals, "api-proposals")
router.register(f"{PROJECT}/campaigns", campaigns.Campaigns, "api-campaigns")
router.register(f"{PROJECT}/campaigns/<uuid:campaign>/attempts", campaigns.Attempts, "api-attempts")
router.register(f"{PROJECT}/campaigns/<uuid:campaign>/batches", campaigns.Batches, "api-batches")
router.register(f"{PROJECT}/metrics", metrics.Metrics, "api-metrics")
router.register(f"{PROJECT}/notices", notices.Notices, "api-notices")
router.register(f"{PROJECT}/webhooks", notices.Webhooks, "api-webhooks")
router.register(f"{PROJECT}/deliveries", notices.Deliveries, "api-deliveries")
router.register(f"{PROJECT}/audit", audit.Audit, "api-audit")


def _route(address: str, resource: type[Resource], name: str, tag: str, **actions: Any) -> URLPattern:
    """A route that the router cannot make. `tag` is its heading in the OpenAPI document."""
    return path(f"{PROJECT}/{address}", resource.as_view(actions, basename=f"api-{tag}"), name=f"api-{name}")


_SETTINGS = {"get": "retrieve", "patch": "partial_update"}

urlpatterns = [
    _route("harness/", harness.Harness, "harness", "harness", get="resolve_all"),
    *router.urls,
    _route("overview/", overview.Overviews, "overview", "projects", get="retrieve"),
    _route("search/", overview.Overviews, "search", "projects", get="search"),
    _route("harness/summary/", harness.Harness, "harness-summary", "harness", get="summary"),
    _route("harness/rollback/", harness.Harness, "harness-rollback", "harness", post="rollback"),
    _route("harness/import/", harness.Harness, "harness-import", "harness", post="create"),
    _route("policy/", projects.GatePolicy, "policy", "projects", **_SETTINGS),
    _route("status/", projects.ServerStatus, "status", "projects", get="retrieve"),
    _route("safety-reruns/", evaluations.SafetyReruns, "reruns", "evaluations", **_SETTINGS, post="create"),
    _route("trajectory-rules/", runs.RunRules, "rules", "trajectories", **_SETTINGS),
    _route("memory-rules/", memories.MemoryRules, "memory-rules", "memories", **_SETTINGS),
    _route("skills/<str:name>/autonomy/", proposals.Autonomies, "autonomy", "proposals", **_SETTINGS),
    _route(
        "trajectories/<uuid:id>/diagnosis/",
        clusters.Diagnoses,
        "trajectories-diagnosis",
        "trajectories",
        get="retrieve",
        put="update",
    ),
    # Exporters add `/v1/traces` to the address that they are given.
    _route("otlp/v1/traces", otlp.Traces, "otlp", "trajectories", post="create"),
    # No slash at the end: a file's path is the last thing in its address.
    _route(
        "skills/<str:name>/versions/<int:number>/files/<path:path>", Versions, "versions-file", "versions", get="file"
    ),
    path("schema/", SpectacularJSONAPIView.as_view(), name="api-schema"),
]
