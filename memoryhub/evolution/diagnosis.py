"""Trace a failure to a cause and a component: by rule where one applies, or else by a model. Each cites steps."""

import re
from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.db.records import validate
from memoryhub.evolution.clusters.endings import failed_call
from memoryhub.evolution.corrections import correction_of
from memoryhub.evolution.guesses import is_guess
from memoryhub.evolution.material import ProposerInput, learnable_runs
from memoryhub.evolution.model_calls import Asker, numbers_at, text_at
from memoryhub.evolution.models import Cause, Diagnosis, Maker, up_to_date_diagnoses
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from memoryhub.lib.redaction.redactor import without_secrets
from memoryhub.lib.text.terms import key_terms, sentences, terms
from memoryhub.memory.models import Status, having
from memoryhub.runs.browsing import lock_run
from memoryhub.runs.models import Run
from skills.models import Version
from skills.production.attaching import runs_without_skill, skills_of

PROMPT = (
    "An agent failed at a task. Find the one cause. Give `cause`, one of: "
    + "; ".join(f"{cause.value} ({cause.label.lower()})" for cause in Cause)
    + ". Also give `component`, the name of the skill or tool at fault; `steps`, the numbers of the steps that show "
    "it; and `explanation`, one sentence. Do not guess: if the steps show no cause, it is unknown."
)
_REFUSED = re.compile(r"(?i)permission denied|not (?:allowed|permitted|authori[sz]ed)|forbidden|blocked by|无权|不允许")
_NEIGHBOURS = 50
_OF_A_SKILL_IN_USE = (Cause.NOT_APPLICABLE, Cause.NOT_FOLLOWED, Cause.WRONG)


def diagnose(run: Run, material: ProposerInput, asker: Asker | None) -> Diagnosis | None:
    """A failed run's stored diagnosis, or else a new one by rule or by model. None if there is nothing to say."""
    if found := _stored(run):
        return found
    found = _by_rule(run) or (_by_model(run, material, asker) if asker else None) or _unexplained(run)
    if found is None:
        return None
    with suppress(NotFound), transaction.atomic():
        lock_against_erasure(run.project_id)
        if lock_run(run.id, run.project_id).revised_at == run.revised_at:
            Diagnosis.objects.filter(run=run).exclude(made_by=Maker.PERSON).delete()
            Diagnosis.objects.bulk_create([found], ignore_conflicts=True)
    return found


def diagnosis_of(run: Run) -> Diagnosis | None:
    """A failed run's stored diagnosis, or else what a rule makes of it now. It stores nothing."""
    return (_stored(run) or _by_rule(run) or _unexplained(run)) if run.success is False else None


@transaction.atomic
def correct(
    run: Run, *, actor: Actor, cause: str, steps: Sequence[int], component: str = "", explanation: str = ""
) -> Diagnosis:
    """Replace a failed run's diagnosis with a person's, which no rule or model overwrites."""
    actor.require(Right.AUTHOR)
    lock_against_erasure(actor.project_id)
    lock_run(run.id, run.project_id)
    if run.success is not False:
        raise Conflict("Only a run that failed has a diagnosis.")
    if not steps or not all(1 <= step <= run.step_count for step in steps):
        raise Invalid(f"Cite at least one step, from 1 to {run.step_count}.")
    old = Diagnosis.objects.filter(run=run).first()
    new = _found(run, cause, component, sorted(set(steps)), without_secrets(explanation), Maker.PERSON)
    validate(new)
    Diagnosis.objects.filter(run=run).delete()
    new.save()
    chain.record(actor, "trajectory.diagnose", run, from_state=old.cause if old else "", to_state=cause)
    return new


def _stored(run: Run) -> Diagnosis | None:
    """Unless it only says that no rule applied: by now one may, or there may be a model to ask."""
    return up_to_date_diagnoses().filter(run=run).exclude(cause=Cause.UNKNOWN, made_by=Maker.RULE).first()


def _unexplained(run: Run) -> Diagnosis | None:
    """Names the skill that was in use, and blames nothing."""
    if not (own := skills_of(run)) or not run.step_count:
        return None
    if correction := correction_of(run):
        why = f"It has a correction, but no rule tells whether {', '.join(own)} is at fault. A model could."
        return _found(run, Cause.UNKNOWN, own[0], [correction.answered_at], why)
    why = f"It failed with {', '.join(own)} in use, and nothing says why. A note on a mark or a correction would help."
    return _found(run, Cause.UNKNOWN, own[0], [run.step_count], why)


def _in_use(run: Run) -> str:
    """A sentence to end the explanation of a cause that is no skill."""
    return f" The run used {', '.join(own)}." if (own := skills_of(run)) else ""


def _by_rule(run: Run) -> Diagnosis | None:
    return _tool(run) or _memory(run) or _correction(run) or _choice_of_skill(run)


def _found(run: Run, cause: str, component: str, steps: list[int], why: str, by: str = Maker.RULE) -> Diagnosis:
    return Diagnosis(run=run, cause=cause, component=component[:200], steps=steps, explanation=why[:2000], made_by=by)


def _tool(run: Run) -> Diagnosis | None:
    if (call := failed_call(run)) is None:
        return None
    cause, what = (Cause.POLICY, "was refused") if _REFUSED.search(call.reply) else (Cause.TOOL, "gave an error")
    return _found(run, cause, call.tool, [call.step], f"The tool's last call {what}.{_in_use(run)}")


def _memory(run: Run) -> Diagnosis | None:
    cited: dict[UUID, int] = {}
    for number, step in enumerate(run.messages, start=1):
        for entry in step.get("memories", ()):
            with suppress(ValueError):
                cited.setdefault(UUID(entry), number)
    is_stale = (
        Q(flags__is_open=True) | having(Status.SUPERSEDED) | having(Status.REVOKED) | Q(expires_at__lte=run.started_at)
    )
    if cited and (memory := run.project.memories.filter(is_stale, id__in=cited).first()):
        why = f"The step used an entry that has been flagged, replaced or revoked, or had expired.{_in_use(run)}"
        return _found(run, Cause.STALE_MEMORY, str(memory), [cited[memory.id]], why)
    return None


def _correction(run: Run) -> Diagnosis | None:
    if not (correction := correction_of(run)) or not correction.telling or not (versions := _versions_of(run)):
        return None
    meant, telling = set(key_terms(correction.text)), terms(" ".join(correction.telling))

    def nearest(version: Version) -> tuple[int, bool]:
        passages = [set(terms(sentence)) for sentence in sentences(version.instructions)] or [set()]
        return max((len(meant & passage), passage.issuperset(telling)) for passage in passages)

    version = max(versions, key=nearest)
    shared, has_the_answer = nearest(version)
    if has_the_answer and shared * 2 > len(meant):
        cause, why = Cause.NOT_FOLLOWED, f"{version} says what the correction says."
    else:
        cause, why = Cause.WRONG, f"{version} does not say what the correction says."
    return _found(run, cause, version.skill.name, [correction.answered_at], why)


def _versions_of(run: Run) -> list[Version]:
    """The versions that it used. Where it was attached to none of a skill's, the live one, or else the newest."""
    skills = [each.skill for each in run.attachments.filter(use=None).select_related("skill")]
    used = [use.version for use in run.uses.select_related("version__skill")]
    return [*used, *filter(None, (skill.live or skill.versions.filter(is_removal=False).first() for skill in skills))]


def _choice_of_skill(run: Run) -> Diagnosis | None:
    """What successful runs of like tasks loaded, against what this one did."""
    if not hasattr(run, "member") or not run.opening:
        return None
    like = learnable_runs(run.project).filter(member__cluster__topic=run.member.cluster.topic_id)
    loaded = like.filter(success=True).values_list("skill_names", "uses__version__skill__name")[:_NEIGHBOURS]
    usual = {name for named, used in loaded for name in (*named, used) if name}
    own, steps = skills_of(run), [next(n for n, step in enumerate(run.messages, 1) if step["role"] == "user")]
    if usual and not own:
        why = "Successful runs of like tasks loaded it, and this did not."
        return _found(run, Cause.NOT_LOADED, min(usual), steps, why)
    if usual and usual.isdisjoint(own):
        why = f"Successful runs of like tasks loaded {min(usual)} instead."
        return _found(run, Cause.NOT_APPLICABLE, own[0], steps, why)
    if not own and not like.exclude(id__in=like.filter(runs_without_skill()).values("id")).exists():
        why = "No run of a like task reports a skill. If the agent did use one, attach the runs to it."
        return _found(run, Cause.MISSING, "", steps, why)
    return None


def _by_model(run: Run, material: ProposerInput, asker: Asker) -> Diagnosis | None:
    # Screened before it is cut, since half of a hidden text is not found.
    said = {"feedback": material.screened(run.feedback)[:1000], "note": material.screened(run.note)[:1000]}
    own = skills_of(run)
    answer = asker.ask(PROMPT, {"skills": own, "steps": material.transcript(run), **said})
    cause, steps = text_at(answer, "cause"), numbers_at(answer, "steps", most=run.step_count)
    component, why = text_at(answer, "component"), text_at(answer, "explanation")
    if cause not in Cause.values or cause == Cause.UNKNOWN or not steps or is_guess(why):
        return None
    if cause == Cause.MISSING and run.attachments.exists():
        cause = Cause.WRONG  # Someone has said that a skill covers it.
    if own and cause in _OF_A_SKILL_IN_USE and component not in own:
        component = own[0]
    return _found(run, cause, component, steps, why if component in own else why + _in_use(run), Maker.MODEL)
