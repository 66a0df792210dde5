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
        ("accounts", "0007_subjects_scope"),
        ("skills", "0019_suggestion_groups"),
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT run.project_id, run.started_at FROM changed JOIN trajectories_run run ON run.id = changed.run_id) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="d595ae92e1f7ac53b5f2e7faa800101945c7ad90",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows UNION ALL TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT run.project_id, run.started_at FROM changed JOIN trajectories_run run ON run.id = changed.run_id) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="8cc2b66f16e2b2707965d052f786dce88a8ba684",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT run.project_id, run.started_at FROM changed JOIN trajectories_run run ON run.id = changed.run_id) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="04f5d9ec916d50082d022c002e8e9289f81a06ca",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT changed.project_id, unnest(ARRAY[changed.started_at, use.at]) FROM changed LEFT JOIN skills_use use ON use.key = changed.id_hash) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="fa8a1780a4350c2931708e9c441f6296d40c589a",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows UNION ALL TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT changed.project_id, unnest(ARRAY[changed.started_at, use.at]) FROM changed LEFT JOIN skills_use use ON use.key = changed.id_hash) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="d786fdc2c112e9af3b028962511be9b7c149e21d",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT changed.project_id, unnest(ARRAY[changed.started_at, use.at]) FROM changed LEFT JOIN skills_use use ON use.key = changed.id_hash) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="6c33b0b57767757eb940ba12f1f864951a491ea3",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT skill.project_id, unnest(ARRAY[changed.at, run.started_at, other.at]) FROM changed JOIN skills_version version ON version.id = changed.version_id JOIN skills_skill skill ON skill.id = version.skill_id LEFT JOIN trajectories_run run ON run.project_id = skill.project_id AND run.id_hash = changed.key LEFT JOIN skills_use other ON other.key = changed.key) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="3dedf00f9ee5b297ff4dbdba4db9fa90fe2711da",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows UNION ALL TABLE new_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT skill.project_id, unnest(ARRAY[changed.at, run.started_at, other.at]) FROM changed JOIN skills_version version ON version.id = changed.version_id JOIN skills_skill skill ON skill.id = version.skill_id LEFT JOIN trajectories_run run ON run.project_id = skill.project_id AND run.id_hash = changed.key LEFT JOIN skills_use other ON other.key = changed.key) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="7918c824be2828fa26b95ededc0c743646c14423",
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
                    func="\n        EXECUTE $note$\n            WITH changed AS NOT MATERIALIZED (TABLE old_rows)\n            INSERT INTO skills_stalequarter (project_id, quarter)\n            SELECT DISTINCT project, date_bin('15 minutes', moment, timestamptz 'epoch') FROM (SELECT skill.project_id, unnest(ARRAY[changed.at, run.started_at, other.at]) FROM changed JOIN skills_version version ON version.id = changed.version_id JOIN skills_skill skill ON skill.id = version.skill_id LEFT JOIN trajectories_run run ON run.project_id = skill.project_id AND run.id_hash = changed.key LEFT JOIN skills_use other ON other.key = changed.key) found (project, moment) WHERE moment IS NOT NULL\n        $note$;\n        RETURN NULL;\n    ",
                    hash="85718139ec6f93e498b7d2003c1b3556fa352f7e",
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
