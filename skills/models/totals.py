"""Totals of production's runs, and the triggers by which the database says which of them are out of date."""

import pgtrigger
from django.contrib.postgres.fields import ArrayField
from django.db import models

from memoryhub.accounts.models import Project
from memoryhub.runs.models import Run
from skills.models.attachments import Attachment
from skills.models.traffic import Use


class Total(models.Model):
    """The like runs of a quarter of an hour, added up. In every time zone, a day is made of whole quarters."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="totals", db_index=False)
    quarter = models.DateTimeField()
    # What the runs have in common: the versions that they used, the skills that they were attached to or name,
    # their model, and which of the amounts they report.
    versions = ArrayField(models.UUIDField())
    attached_to = ArrayField(models.UUIDField(), default=list)
    skill_names = ArrayField(models.TextField(), default=list)
    model = models.TextField(blank=True)

    runs = models.PositiveIntegerField()
    successes = models.PositiveIntegerField()
    failures = models.PositiveIntegerField()
    # Sums under a run's own names, so that one expression reads either.
    input_tokens = models.PositiveBigIntegerField(null=True)
    output_tokens = models.PositiveBigIntegerField(null=True)
    cost = models.FloatField(null=True)
    latency_ms = models.PositiveBigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["project", "quarter"], name="skills_totals_by_time")]

    def __str__(self) -> str:
        return f"total of {self.quarter}"


class StaleQuarter(models.Model):
    """A note that a quarter must be counted again. Writers only add notes, so none of them waits for another."""

    # With no constraint, since checking one would lock the project's row.
    project = models.ForeignKey(
        Project, on_delete=models.CASCADE, related_name="stale_quarters", db_constraint=False, db_index=False
    )
    quarter = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["project", "quarter"], name="skills_stale_by_time")]

    def __str__(self) -> str:
        return f"stale quarter {self.quarter}"


class Quarter(models.Func):
    """The start of the quarter of an hour that a moment falls in."""

    template = "date_bin('15 minutes', %(expressions)s, timestamptz 'epoch')"
    output_field = models.DateTimeField()


def _noting_stale(moments: str) -> list[pgtrigger.Trigger]:
    """Triggers that note the quarters of some moments, which are selected with their project from `changed`."""
    # EXECUTE plans it afresh. A plan that was kept from when the tables were small would make a large import crawl.
    note = """
        IF NOT EXISTS ({rows}) THEN RETURN NULL; END IF;
        EXECUTE $note$
            WITH changed AS NOT MATERIALIZED ({rows})
            INSERT INTO skills_stalequarter (project_id, quarter)
            SELECT DISTINCT project, {quarter} FROM ({moments}) found (project, moment) WHERE moment IS NOT NULL
        $note$;
        RETURN NULL;
    """
    quarter = Quarter.template % {"expressions": "moment"}
    return [
        pgtrigger.Trigger(
            name=f"stale_on_{str(operation).lower()}",
            level=pgtrigger.Statement,
            when=pgtrigger.After,
            operation=operation,
            referencing=pgtrigger.Referencing(**tables),
            func=note.format(
                rows=" UNION ALL ".join(f"TABLE {name}" for name in tables.values()), quarter=quarter, moments=moments
            ),
        )
        for operation, tables in (
            (pgtrigger.Insert, {"new": "new_rows"}),
            (pgtrigger.Update, {"old": "old_rows", "new": "new_rows"}),
            (pgtrigger.Delete, {"old": "old_rows"}),
        )
    ]


class CountedRun(Run):
    """A run, with triggers. Once it is gone it is counted at the time of a use, so those times are noted too."""

    class Meta:
        proxy = True
        triggers = _noting_stale(
            "SELECT changed.project_id, unnest(ARRAY[changed.started_at, use.at]) FROM changed"
            " LEFT JOIN skills_use use ON use.key = changed.id_hash"
        )


class CountedUse(Use):
    """A use, with triggers. It is counted with its run, or else with the other uses of that run."""

    class Meta:
        proxy = True
        triggers = _noting_stale(
            "SELECT skill.project_id, unnest(ARRAY[changed.at, run.started_at, other.at]) FROM changed"
            " JOIN skills_version version ON version.id = changed.version_id"
            " JOIN skills_skill skill ON skill.id = version.skill_id"
            " LEFT JOIN trajectories_run run ON run.project_id = skill.project_id AND run.id_hash = changed.key"
            " LEFT JOIN skills_use other ON other.key = changed.key"
        )


class CountedAttachment(Attachment):
    """An attachment, with triggers."""

    class Meta:
        proxy = True
        triggers = _noting_stale(
            "SELECT run.project_id, run.started_at FROM changed JOIN trajectories_run run ON run.id = changed.run_id"
        )
