"""Short ways to run a campaign on the scripted model."""

import json

from memoryhub.campaigns import engine, starting, states
from memoryhub.campaigns.methods import RECIPES
from memoryhub.campaigns.models import Campaign


def plan(team, method, *, skill=None, proposer=None, **options):
    if proposer is None:
        proposer = "scripted" if RECIPES[method].needs_proposer else ""
    return starting.plan(
        skill or team.skill, method, actor=team.author, solver_name="scripted", proposer_name=proposer, options=options
    )


def work(campaign):
    """Do what the worker would, until it has ended or has to wait."""
    while engine.work(campaign.id):
        pass
    return Campaign.objects.get(id=campaign.id)


def run(team, method, **options):
    return work(states.start(plan(team, method, **options), actor=team.author))


def is_to_the_proposer(call):
    return "Reply with one JSON object" in call.system


def script(model, *, solver, proposer):
    """The proposer is given its task and its data, and returns an object."""

    def answer(call):
        return (
            json.dumps(proposer(call.system, json.loads(call.question))) if is_to_the_proposer(call) else solver(call)
        )

    model.script = answer
