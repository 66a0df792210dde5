"""Tell people what no step of theirs announces: a version failing, reports or an evaluation stopping, a canary winning.

Sweeps call these. Each thing that is watched has one `Watch` row, which keeps an episode from being told twice.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from urllib.parse import urlencode
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Max, OuterRef, Q, QuerySet, Subquery
from django.urls import reverse
from django.utils import timezone

from memoryhub.evals.models import ACTIVE, Answer, Status, TrialStatus
from memoryhub.notices.inbox import notify
from memoryhub.notices.models import Kind
from skills import live_monitor
from skills.live_monitor import Outcome, Rise
from skills.models import Evaluation, Purpose, Skill, State, Use, Verdict, Version, Watch
from skills.releases import canary_report, publishing

# What happened longer ago is no news, however late it is reported.
NEWS_FOR = timedelta(days=7)
# A skill is busy in a stretch of time that usually brings this many reports.
BUSY = 30
# How far a regular batch of reports may be early or late.
LEEWAY = timedelta(minutes=30)
STUCK_AFTER = timedelta(minutes=30)
DAY, WEEK = timedelta(days=1), timedelta(weeks=1)

# An exposure shows that an agent was served the version. Uploaded logs have none.
_SERVED = Use.objects.exclude(served_as="")


def tell_of_failing_versions() -> None:
    """Notify each project whose live version has begun to fail more than it, or its predecessor, used to."""
    now = timezone.now()
    failures = _SERVED.filter(version__state=State.PUBLISHED, success=False, at__range=(now - NEWS_FOR, now))
    counts = failures.values_list("version").annotate(count=Count("at"), last=Max("at"))
    marks = {id_: f"{count} {last}" for id_, count, last in counts.filter(count__gte=live_monitor.LEAST_FAILURES)}
    seen = dict(Watch.objects.filter(about__in=marks).values_list("about", "mark"))
    changed = [version_id for version_id, mark in marks.items() if seen.get(version_id) != mark]
    for version in Version.objects.filter(id__in=changed).select_related("skill__project").defer("instructions"):
        with _watch_on(version.id) as watch:
            watch.mark = marks[version.id]
            if rise := _rise_in(version, since=watch.told_until, until=now):
                watch.told_until = now
                _tell_of_rise(version, rise)


def _rise_in(version: Version, *, since: datetime | None, until: datetime) -> Rise | None:
    uses = _SERVED.filter(at__lte=until)
    # A version that was told of, and has been put back since, starts afresh.
    is_first_look = since is None or since < version.state_since
    untold = uses.filter(at__gt=since) if since else uses
    own = _outcomes(untold.filter(version=version), live_monitor.MOST_OUTCOMES)
    predecessor = publishing.fallbacks(version.skill).first() if is_first_look else None
    inherited = _outcomes(uses.filter(version=predecessor), live_monitor.MOST_OUTCOMES - len(own))
    record = own + inherited
    failed = bytes(not each.success for each in record)
    if (rise := live_monitor.find_rise(failed, own=len(own), is_first_look=is_first_look)) is None:
        return None
    waiting = uses.filter(version__in=[version, predecessor], success=None, at__gte=min(each.at for each in record))
    is_latest = Q(version=version, at__gte=own[rise.higher.outcomes - 1].at)
    counts = waiting.aggregate(waiting_now=Count("id", filter=is_latest), waiting_before=Count("id", filter=~is_latest))
    return rise if rise.survives(**counts) else None


def _outcomes(uses: QuerySet[Use], most: int) -> list[Outcome]:
    """In the order in which they were served, since the order of arrival may put all the failures together."""
    rows = uses.exclude(success=None).order_by("-at").values_list("at", "subject_hash", "success")[:most]
    return live_monitor.without_retries([Outcome(at, subject, bool(success)) for at, subject, success in rows])


def _tell_of_rise(version: Version, rise: Rise) -> None:
    skill, now, before = version.skill, rise.higher, rise.lower
    text = f"{version} is live, and failed {now.failures:,} of its last {now.outcomes:,} tasks."
    if before.outcomes:
        text += f" Before that, {skill} failed {before.failures / before.outcomes:.0%} of {before.outcomes:,}."
    links = {
        "Failing runs": _runs_of(skill, version=version.number, outcome="failure"),
        "Roll back": _page("rollback", skill),
    }
    notify(skill.project, Kind.LIVE_FAILING, text, path=_page("skill", skill), links=links)


def tell_of_silent_skills() -> None:
    """Notify each project whose live skill has had no report for a stretch in which it is usually busy."""
    now = timezone.now()
    reports = _SERVED.filter(version=OuterRef("id"), reported_at__gte=now - NEWS_FOR).order_by("-reported_at")
    versions = Version.objects.annotate(last=Subquery(reports.values("reported_at")[:1])).filter(last__isnull=False)
    last_report = dict(versions.order_by("last").values_list("skill", "last"))
    quiet = [skill_id for skill_id, last in last_report.items() if last < now - 2 * LEEWAY]
    live = Version.objects.filter(skill__in=quiet, state=State.PUBLISHED).select_related("skill__project")
    for version in live.defer("instructions"):
        skill, last = version.skill, last_report[version.skill_id]
        with _watch_on(skill.id) as watch:
            # While nothing was live, nothing could be reported.
            if watch.told_until != last and _is_usually_busy(skill, max(last, version.state_since), now):
                watch.told_until = last
                text = (
                    f"No agent has reported on {skill} since {last:%d %b, %H:%M} UTC, though it is usually busy at "
                    "this time. Check that agents are running, and that their tokens work."
                )
                links = {"Last runs": _runs_of(skill)}
                notify(skill.project, Kind.REPORTS_STOPPED, text, path=_page("skill", skill), links=links)


def _is_usually_busy(skill: Skill, start: datetime, end: datetime) -> bool:
    """Whether these hours were busy in each of the last three weeks or, in its first week, on each day so far."""
    reports = _SERVED.filter(version__in=list(skill.versions.values_list("id", flat=True)))

    def on_record(step: timedelta, most: int) -> list[timedelta]:
        shifts = (step * times for times in range(1, most + 1))
        return [shift for shift in shifts if reports.filter(reported_at__lte=start - shift).exists()]

    shifts = on_record(WEEK, 3) or on_record(DAY, 6)
    earlier = (reports.filter(reported_at__range=(start - shift + LEEWAY, end - shift - LEEWAY)) for shift in shifts)
    return bool(shifts) and all(each[:BUSY].count() == BUSY for each in earlier)


def tell_of_stuck_evaluations() -> None:
    """Notify each project whose evaluation has halted, or has had no answer for a long time."""
    unfinished = Evaluation.objects.filter(experiment__status__in=(*ACTIVE, Status.INCOMPLETE))
    # Whoever starts a dry run is watching it, and nothing waits for it.
    awaited = unfinished.exclude(purpose=Purpose.DRY_RUN)
    for evaluation in awaited.select_related("experiment__endpoint", "version__skill__project"):
        experiment, project, now = evaluation.experiment, evaluation.version.skill.project, timezone.now()
        answers = experiment.trials.exclude(status=TrialStatus.PENDING).count()
        answers += experiment.judge_calls.exclude(answer=Answer.PENDING).count()
        patience = STUCK_AFTER + timedelta(seconds=experiment.endpoint.timeout if experiment.endpoint else 0)
        with _watch_on(experiment.id) as watch:
            if watch.mark != str(answers):
                watch.mark, watch.marked_at, watch.told_until = str(answers), now, None
            if watch.told_until or (experiment.is_active and now - watch.marked_at < patience):
                continue
            watch.told_until = now
            # Not its own message, which can quote what the endpoint was sent.
            why = "It has stopped before its end. Resume or cancel it."
            if evaluation.version.is_unevaluated:
                why = "Check its endpoint. It goes on by itself once that answers."
            elif experiment.is_active:
                why = f"It has had no answer since {watch.marked_at:%d %b, %H:%M} UTC. Check its endpoint or runner."
            text = f"{evaluation} on “{experiment.endpoint_name}” is stuck. {why}"
            notify(project, Kind.EVALUATION_STUCK, text, path=reverse("evaluation", args=[project.slug, evaluation.pk]))


def tell_of_better_canaries() -> None:
    """Notify reviewers, once, of each running canary that has been shown to be better than the live version."""
    safe = Version.objects.filter(state=State.CANARY, canary__verdict=Verdict.SAFE)
    untold = safe.exclude(canary__in=Watch.objects.values("about"))
    for version in untold.select_related("canary__control", "skill__project"):
        reading, skill = canary_report.read_canary(canary_report.last_canary(version)), version.skill
        if reading.gain:
            with _watch_on(reading.canary.id) as watch:
                if not watch.told_until:
                    watch.told_until = timezone.now()
                    path, publish = (_page(name, skill, version.number) for name in ("canary", "publish"))
                    text = f"{skill} {reading.known}"
                    notify(skill.project, Kind.CANARY_BETTER, text, path=path, links={"Publish": publish})


@contextmanager
def _watch_on(about: UUID) -> Iterator[Watch]:
    """Hold a thing's watch, so that two sweeps cannot both tell of it, and save it with the notice."""
    with transaction.atomic():
        watch, _ = Watch.objects.select_for_update().get_or_create(about=about)
        yield watch
        watch.save()


def _page(name: str, skill: Skill, *parts: object) -> str:
    return reverse(name, args=[skill.project.slug, skill.name, *parts])


def _runs_of(skill: Skill, **filters: object) -> str:
    return f"{reverse('runs', args=[skill.project.slug])}?{urlencode({'skill': skill.name, **filters})}"
