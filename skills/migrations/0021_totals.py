import django.contrib.postgres.fields
import django.db.models.deletion
import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models

# The worker then counts them, the newest first.
NOTE_EVERY_QUARTER = """
    INSERT INTO skills_stalequarter (project_id, quarter)
    SELECT project_id, date_bin('15 minutes', started_at, timestamptz 'epoch') FROM trajectories_run
    UNION
    SELECT skill.project_id, date_bin('15 minutes', use.at, timestamptz 'epoch') FROM skills_use use
    JOIN skills_version version ON version.id = use.version_id
    JOIN skills_skill skill ON skill.id = version.skill_id
"""


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0008_note_changes"),
        ("skills", "0020_note_changes"),
        ("trajectories", "0006_environments"),
    ]

    operations = [
        migrations.CreateModel(
            name="CountedAttachment",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("skills.attachment",),
        ),
        migrations.CreateModel(
            name="CountedRun",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("trajectories.run",),
        ),
        migrations.CreateModel(
            name="CountedUse",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("skills.use",),
        ),
        migrations.CreateModel(
            name="StaleQuarter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("quarter", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stale_quarters",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Total",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("quarter", models.DateTimeField()),
                ("versions", django.contrib.postgres.fields.ArrayField(base_field=models.UUIDField(), size=None)),
                (
                    "attached_to",
                    django.contrib.postgres.fields.ArrayField(base_field=models.UUIDField(), default=list, size=None),
                ),
                (
                    "skill_names",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                ("model", models.TextField(blank=True)),
                ("runs", models.PositiveIntegerField()),
                ("successes", models.PositiveIntegerField()),
                ("failures", models.PositiveIntegerField()),
                ("input_tokens", models.PositiveBigIntegerField(null=True)),
                ("output_tokens", models.PositiveBigIntegerField(null=True)),
                ("cost", models.FloatField(null=True)),
                ("latency_ms", models.PositiveBigIntegerField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="totals",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="countedattachment",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_insert",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE new_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT run.project_id, run.started_at FROM changed JOIN trajectories_run run ON run.id = changed.run_id) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="095b6b87cd4661ab4f2756234b58fae54dfba945",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_stale_on_insert_8f57e",
                    referencing="REFERENCING NEW TABLE AS new_rows ",
                    table="skills_attachment",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="countedattachment",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE old_rows UNION ALL TABLE new_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows UNION ALL TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT run.project_id, run.started_at FROM changed JOIN trajectories_run run ON run.id = changed.run_id) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="66518bf80e593cf0c503c6b145c85289834e84b2",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_stale_on_update_2edd6",
                    referencing="REFERENCING OLD TABLE AS old_rows  NEW TABLE AS new_rows ",
                    table="skills_attachment",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="countedattachment",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE old_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT run.project_id, run.started_at FROM changed JOIN trajectories_run run ON run.id = changed.run_id) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="aafd1f0fe3d9d2d2532904632127fd4e579c2022",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_stale_on_delete_d3567",
                    referencing="REFERENCING OLD TABLE AS old_rows ",
                    table="skills_attachment",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="countedrun",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_insert",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE new_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT changed.project_id, unnest(ARRAY[changed.started_at, use.at]) FROM changed LEFT JOIN skills_use use ON use.key = changed.id_hash) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="2bc0207b633146b47de85a0e75caff6a151acbd6",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_stale_on_insert_430b8",
                    referencing="REFERENCING NEW TABLE AS new_rows ",
                    table="trajectories_run",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="countedrun",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE old_rows UNION ALL TABLE new_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows UNION ALL TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT changed.project_id, unnest(ARRAY[changed.started_at, use.at]) FROM changed LEFT JOIN skills_use use ON use.key = changed.id_hash) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="8e82f58c981f8c6bbbe50de15a22b7910e0f46ad",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_stale_on_update_7d200",
                    referencing="REFERENCING OLD TABLE AS old_rows  NEW TABLE AS new_rows ",
                    table="trajectories_run",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="countedrun",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE old_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT changed.project_id, unnest(ARRAY[changed.started_at, use.at]) FROM changed LEFT JOIN skills_use use ON use.key = changed.id_hash) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="86215deed72a8e9109f173f1980c56ff0a90ac9b",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_stale_on_delete_1dfe1",
                    referencing="REFERENCING OLD TABLE AS old_rows ",
                    table="trajectories_run",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="counteduse",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_insert",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE new_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT skill.project_id, unnest(ARRAY[changed.at, run.started_at, other.at]) FROM changed JOIN skills_version version ON version.id = changed.version_id JOIN skills_skill skill ON skill.id = version.skill_id LEFT JOIN trajectories_run run ON run.project_id = skill.project_id AND run.id_hash = changed.key LEFT JOIN skills_use other ON other.key = changed.key) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="53078bb4e07e735f750de97733b5fd40dfd9a3a2",
                    level="STATEMENT",
                    operation="INSERT",
                    pgid="pgtrigger_stale_on_insert_74e10",
                    referencing="REFERENCING NEW TABLE AS new_rows ",
                    table="skills_use",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="counteduse",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_update",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE old_rows UNION ALL TABLE new_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows UNION ALL TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT skill.project_id, unnest(ARRAY[changed.at, run.started_at, other.at]) FROM changed JOIN skills_version version ON version.id = changed.version_id JOIN skills_skill skill ON skill.id = version.skill_id LEFT JOIN trajectories_run run ON run.project_id = skill.project_id AND run.id_hash = changed.key LEFT JOIN skills_use other ON other.key = changed.key) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="cb1f0ee668cbc1ef593de68eda59235a6506438f",
                    level="STATEMENT",
                    operation="UPDATE",
                    pgid="pgtrigger_stale_on_update_3ec6f",
                    referencing="REFERENCING OLD TABLE AS old_rows  NEW TABLE AS new_rows ",
                    table="skills_use",
                    when="AFTER",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="counteduse",
            trigger=pgtrigger.compiler.Trigger(
                name="stale_on_delete",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n        IF NOT EXISTS (TABLE old_rows) THEN RETURN NULL; END IF;\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT skill.project_id, unnest(ARRAY[changed.at, run.started_at, other.at]) FROM changed JOIN skills_version version ON version.id = changed.version_id JOIN skills_skill skill ON skill.id = version.skill_id LEFT JOIN trajectories_run run ON run.project_id = skill.project_id AND run.id_hash = changed.key LEFT JOIN skills_use other ON other.key = changed.key) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="db84a1c8064958b83e95522aa9b1f97baacb27a5",
                    level="STATEMENT",
                    operation="DELETE",
                    pgid="pgtrigger_stale_on_delete_35e96",
                    referencing="REFERENCING OLD TABLE AS old_rows ",
                    table="skills_use",
                    when="AFTER",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="stalequarter",
            index=models.Index(fields=["project", "quarter"], name="skills_stale_by_time"),
        ),
        migrations.AddIndex(
            model_name="total",
            index=models.Index(fields=["project", "quarter"], name="skills_totals_by_time"),
        ),
        migrations.RunSQL(NOTE_EVERY_QUARTER, migrations.RunSQL.noop),
    ]
