"""What a chart covers: a project or one skill, some days, and only what the reader may know."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.db.models import DateField, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import TruncDate, TruncWeek
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit.models import Entry
from memoryhub.evals.models import Status
from memoryhub.lib.errors import Invalid
from memoryhub.metrics.charts import Source
from reviews.blinding import Reader
from skills.models import Evaluation, Purpose, Skill, Total, Use, Version
from skills.production import totals

DEFAULT_DAYS, MOST_DAYS = 30, 3660
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Selection:
    """The project or skill, and days, that charts cover. They read only through it, so blind review holds."""

    reader: Reader
    skill: Skill | None
    # In the project's time zone, both included.
    since: date
    until: date

    @classmethod
    def of(
        cls, actor: Actor, skill: Skill | None = None, since: date | None = None, until: date | None = None
    ) -> "Selection":
        actor.require(Right.INSPECT)
        if any(day and not 2000 <= day.year <= 9000 for day in (since, until)):
            raise Invalid("Give dates in the years 2000 to 9000.")
        until = until or timezone.localdate(timezone=actor.project.zone)
        selection = cls(Reader(actor), skill, since or until - (DEFAULT_DAYS - 1) * _DAY, until)
        if selection.days < 1:
            raise Invalid("The range ends before it starts.")
        if selection.days > MOST_DAYS:
            raise Invalid(f"A range can span {MOST_DAYS:,} days at most.")
        return selection

    @property
    def days(self) -> int:
        return (self.until - self.since).days + 1

    @property
    def zone(self) -> ZoneInfo:
        return self.reader.actor.project.zone

    @property
    def start(self) -> datetime:
        return datetime.combine(self.since, time.min, self.zone)

    @property
    def end(self) -> datetime:
        """The first moment after these days."""
        return datetime.combine(self.until + _DAY, time.min, self.zone)

    @property
    def before(self) -> "Selection":
        """The same selection for as many days just before these."""
        return replace(self, since=self.since - self.days * _DAY, until=self.since - _DAY)

    def during(self, field: str) -> Q:
        """A filter for the rows whose time in `field` falls on these days."""
        # Moments, not `__date`, so that an index can be used.
        return Q(**{f"{field}__gte": self.start, f"{field}__lt": self.end})

    def day_of(self, field: str) -> TruncDate:
        return TruncDate(field, tzinfo=self.zone)

    def week_of(self, field: str) -> TruncWeek:
        return TruncWeek(field, output_field=DateField(), tzinfo=self.zone)

    def versions(self) -> QuerySet[Version]:
        """The versions of any date, hidden ones included: read only their states and dates."""
        versions = Version.objects.filter(skill__project=self.reader.actor.project)
        return versions.filter(skill=self.skill) if self.skill else versions

    def open_versions(self) -> QuerySet[Version]:
        """The versions of any date whose results the reader may know."""
        return self.versions().exclude(id__in=self.reader.hidden)

    def steps(self) -> QuerySet[Entry]:
        """The audit entries of the versions' changes of state, of any date. Their notes are not for charts."""
        return Entry.objects.filter(object_id__in=self.versions().values("id")).exclude(to_state="").order_by()

    def evaluations(self) -> QuerySet[Evaluation]:
        """Each version's last gating evaluation that finished on these days."""
        finished = Evaluation.objects.filter(
            self.during("experiment__finished_at"),
            version__in=self.open_versions(),
            purpose=Purpose.GATING,
            experiment__status=Status.DONE,
        )
        last = finished.order_by("version_id", "-experiment__finished_at").distinct("version_id")
        return Evaluation.objects.filter(pk__in=last.values("pk")).order_by("experiment__finished_at")

    def outcomes(self) -> QuerySet[Use]:
        """Uses that have an outcome, without those that met a hidden version too. Narrow them to one of `versions`."""
        hidden = Use.objects.filter(version__in=self.reader.hidden)
        # A hidden version seldom has any use, which the first test finds out once for all rows.
        return Use.objects.exclude(Exists(hidden), Exists(hidden.filter(key=OuterRef("key")))).exclude(success=None)

    def totals(self) -> QuerySet[Total]:
        """The totals of production's runs on these days, without the runs that used a hidden version."""
        # A version can be under blind review again after a canary.
        found = totals.between(self.reader.actor.project, self.start, self.end)
        found = found.exclude(versions__overlap=list(self.reader.hidden))
        if self.skill is None:
            return found
        used = Q(versions__overlap=self.versions().order_by().values("id"))
        return found.filter(used | Q(attached_to__contains=[self.skill.id]) | Q(skill_names__overlap=self.skill.names))

    @property
    def in_runs(self) -> Source:
        return Source("runs", {"skill": self.skill, "since": self.since, "until": self.until})

    @property
    def in_evaluations(self) -> Source:
        return Source("evaluations", {"q": self.skill, "purpose": Purpose.GATING, "status": Status.DONE})

    @property
    def in_queue(self) -> Source:
        return Source("queue", {"q": self.skill})

    def in_log(self, action: str, **filters: object) -> Source:
        """A link to the audit entries of an action on these days."""
        page = "timeline" if self.skill else "audit"
        return Source(page, {"action": action, "since": self.since, "until": self.until} | filters)
