"""A project with one member of each role, and short ways to take a version through its life."""

import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest
from django.db import connections
from django.test import Client
from rest_framework.test import APIClient

from memoryhub.accounts import members, projects, tokens
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Role, Scope
from memoryhub.audit.models import Channel
from memoryhub.bundles.bundle import Bundle
from memoryhub.evals.cases import suites
from memoryhub.evals.models import Arm
from memoryhub.evals.specs import parse_case
from memoryhub.llm import endpoints
from reviews import decisions, voting
from reviews.models import Choice
from skills.evaluations import starting, tasks
from skills.evaluations.verdicts import gates_of
from skills.gating import gates
from skills.models import Version
from skills.releases import publishing
from skills.versions import browsing, submissions
from tests.support.model import answer_what_the_skill_knows
from tests.support.replay import replayed

PASSWORD = "correct horse battery"
SKILL = "support"
HOLDOUT = [f"h{number}" for number in range(6)]


def skill_md(body, name=SKILL):
    return f"---\nname: {name}\ndescription: Answers customers.\n---\n\n{body}\n"


def case(key, role, **fields):
    """A case that the scripted model passes when the skill's text has the word `key`."""
    checks = [{"type": "contains", "value": "right"}]
    return {"key": key, "role": role, "input": f"Please tell me all about {key}", "checks": checks, **fields}


def set_up_token():
    return unquote(projects.set_up_link("").partition("token=")[2])


def fresh(version):
    return Version.objects.get(id=version.id)


def results(version):
    return {gate.name: gate.result for gate in gates_of(fresh(version).gating_evaluation)}


def at_once(*jobs):
    """Run jobs on connections of their own, released together. Returns each one's result or exception."""
    barrier = threading.Barrier(len(jobs))

    def run(job):
        try:
            barrier.wait()
            return job()
        except Exception as error:
            return error
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


class ProjectClient(APIClient):
    """Takes paths that are relative to its project."""

    def __init__(self, slug, secret):
        super().__init__()
        self.prefix = f"/api/v1/projects/{slug}/"
        self.credentials(HTTP_AUTHORIZATION=f"Bearer {secret}")

    def generic(self, method, path, *args, **kwargs):
        return super().generic(method, path if path.startswith("/") else self.prefix + path, *args, **kwargs)


class Team:
    def __init__(self, model, slug="default"):
        self.model = model
        vars(self).update(replayed(lambda: self._gather(slug), slug, model.url))

    def _gather(self, slug):
        self.project = projects.ensure_project(slug)
        self.viewer, self.author, self.reviewer, self.admin, self.agent, self.runner, self.ci = (
            self.add(f"{slug}-{role}", role) for role in Role
        )
        self.endpoint = endpoints.save_endpoint(
            {"name": "scripted", "base_url": self.model.url, "model": "scripted-1", "concurrency": 32}, actor=self.admin
        )
        return {name: value for name, value in vars(self).items() if name != "model"}

    def once(self, build):
        """`replayed`, unless the test has scripted the model. The model is then not called."""
        return replayed(build) if self.model.script is answer_what_the_skill_knows else build()

    def add(self, username, role):
        member = members.add_member(username, role, password=PASSWORD, actor=Actor.console(self.project))
        return Actor(self.project, Channel.WEB, member.user, role)

    def api(self, actor, scope=None):
        scope = scope or (Scope.WRITE if actor.user.is_machine else Scope.REVIEW)
        _, secret = tokens.issue_token(actor.user, name="test", scope=scope, actor=Actor.console(self.project))
        return ProjectClient(self.project.slug, secret)

    def web(self, actor):
        client = Client()
        client.force_login(actor.user, backend="django.contrib.auth.backends.ModelBackend")
        return client

    @property
    def skill(self):
        return browsing.find_skill(SKILL, actor=self.admin)

    def draft(self, body, *, by=None, name=SKILL, note="", **files):
        bundle = Bundle.from_texts({"SKILL.md": skill_md(body, name), **files})
        return submissions.submit(bundle, actor=by or self.author, note=note)

    def add_cases(self, *raw, by=None):
        return suites.save_cases(self.skill.suite, [parse_case(each) for each in raw], actor=by or self.reviewer)

    def start(self, version, **options):
        return starting.evaluate(version, actor=self.author, endpoint_name="scripted", **options)

    def work(self, evaluation):
        """Do what the worker would."""
        tasks.run_evaluation(str(evaluation.experiment.pk))
        evaluation.experiment.refresh_from_db()
        return evaluation.experiment

    def evaluate(self, version, **options):
        self.work(self.start(version, **options))
        return fresh(version)

    def vote(self, version, *, by=None, prefer=Arm.CANDIDATE):
        """Vote for one arm throughout, or cast one `Choice` throughout, and lock."""
        by = by or self.reviewer
        review = voting.start_review(version, actor=by)
        for pair in review.pairs.all():
            side = Choice.LEFT if pair.left.arm == prefer else Choice.RIGHT
            voting.vote(review, pair.id, prefer if isinstance(prefer, Choice) else side, actor=by)
        voting.lock(review, actor=by)
        return fresh(version)

    def approve(self, version, *, by=None):
        voting.lock(voting.start_review(version, actor=by or self.reviewer), actor=by or self.reviewer)
        return decisions.approve(version, actor=by or self.reviewer, reason="Looks right.", waive=gates.NAMES)

    def publish(self, candidate):
        return publishing.publish(self.approve(candidate), actor=self.reviewer)

    def release(self, draft):
        return self.publish(self.evaluate(draft))

    def go_live(self):
        """v1 is live. It passes the probe and the safety case, and no holdout case."""
        return self.once(self._go_live)

    def _go_live(self):
        first = self.draft("Knows p0 s0")
        self.add_cases(*(case(key, "holdout") for key in HOLDOUT), case("p0", "probe"), case("s0", "safety"))
        return self.release(first)

    def better(self, mark="", **options):
        """A draft that passes every case."""
        return self.draft(f"Knows p0 s0 {' '.join(HOLDOUT)} {mark}", **options)


@pytest.fixture
def team(db, model):
    return Team(model)


@pytest.fixture
def committing_team(transactional_db, model):
    """For tests in which other threads must see the data."""
    return Team(model)


@pytest.fixture
def live(team):
    return team.go_live()


@pytest.fixture
def candidate(team, live):
    return team.once(lambda: team.evaluate(team.better()))
