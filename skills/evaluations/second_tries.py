"""Keep a version from being evaluated until it is lucky: what stands of its earlier evaluations, and what is reused."""

import json
from collections.abc import Iterable
from dataclasses import replace

from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.bundles.bundle import SKILL_MD
from memoryhub.evals.execution.imported_results import Upload
from memoryhub.evals.models import Case, CaseContent, Experiment, Status
from memoryhub.evals.specs import Role
from memoryhub.lib.errors import Conflict, Forbidden
from memoryhub.llm.models import Endpoint
from skills.gating.staleness import circumstances_of, is_same_test, present_circumstances, what_changed
from skills.models import Evaluation, Purpose, State, Version, evaluations_of


def standing_evaluation(version: Version) -> Evaluation | None:
    """The finished evaluation of this content that nothing has outdated, from before a cancel or a withdrawal too."""
    twins = evaluations_of(version.skill.versions.filter(digest=version.digest))
    finished = of_same_text(version).filter(pk__in=twins.values("pk"), experiment__status=Status.DONE)
    lasting = finished.exclude(version__state=State.REJECTED)
    return next((each for each in lasting if not what_changed(version, each)), None)


def require_a_difference(last: Experiment, endpoint: Endpoint, cases: Iterable[Case]) -> None:
    """An evaluation that compared nothing does not use a version up, but it is not simply repeated either."""
    same_cases = {case.digest for case in cases} == set(last.cases.values_list("digest", flat=True))
    if same_cases and last.behaviour == endpoint.behaviour:
        raise Conflict("Its last evaluation had these cases and this endpoint, and compared nothing. Change either.")


def require_the_same_trials(
    last: Experiment, endpoint: Endpoint, repeats: int, cases: Iterable[Case], actor: Actor
) -> None:
    """After a correction or a withdrawal, the outputs that there are get graded again. An author gets no new ones."""

    def asked(among: Iterable[CaseContent]) -> set[str]:
        sources = (each for each in among if each.role == Role.SOURCE)
        return {json.dumps([each.input, each.environment], sort_keys=True) for each in sources}

    if last.imported_from:
        raise Conflict("Its results were imported. To have them graded by the corrected cases, import them again.")
    if (last.behaviour, last.repeats) != (endpoint.behaviour, repeats):
        raise Conflict(
            f"Its outputs are graded again, not made anew. Choose “{last.endpoint_name}” as the endpoint, "
            f"and {last.repeats} for the repeats."
        )
    if not actor.can(Right.REVIEW) and asked(cases) != asked(last.cases.filter(role=Role.SOURCE)):
        raise Forbidden("Its source cases ask other questions now, so a reviewer must start this evaluation.")


def refuse_second_try(version: Version, upload: Upload) -> None:
    """Refuse an upload if this text has other results for the same test, so a cancel or idle edit buys no retry."""

    def substance(each: Version) -> object:
        component = each.component(with_files=True)
        return replace(component, version=None, files={**component.files, SKILL_MD: b""})

    now = present_circumstances(version)
    for earlier in of_same_text(version):
        if not is_same_test(circumstances_of(earlier), now):
            continue
        experiment = earlier.experiment
        has_results = bool(experiment.imported_from) or experiment.status == Status.DONE
        is_other = has_results and experiment.behaviour.get("results") != upload.digest
        if is_other and not experiment.compared_nothing and substance(earlier.version) == substance(version):
            raise Conflict(
                f"{earlier.version.label} had other results for this text, baseline, policy and cases. They stand."
            )


def experiments_to_reuse(version: Version) -> list[Experiment]:
    """Experiments whose outputs are reused, so that no cancel, corrected case or unseen edit gets new ones."""
    now = present_circumstances(version)

    def is_reused(earlier: Evaluation) -> bool:
        # Company makes another test of it, but buys no new answer to a request that is the same.
        if earlier.release_id or version.release_id:
            return True
        then = circumstances_of(earlier) | ({"cases": now["cases"]} if earlier.version == version else {})
        return earlier.experiment.status == Status.CANCELLED or is_same_test(then, now)

    return [each.experiment for each in of_same_text(version) if is_reused(each)]


def of_same_text(version: Version) -> QuerySet[Evaluation]:
    """The gating evaluations of the version's text, or of that of any other version of its release."""
    same = (Q(skill=each.skill_id, instructions=each.instructions) for each in version.together)
    gating = evaluations_of(Version.objects.filter(Q(*same, _connector=Q.OR))).filter(purpose=Purpose.GATING)
    return gating.select_related("experiment", "version", "baseline")
