import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0004_plain_field_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="memory",
            name="is_undated",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="memory",
            name="metadata",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="memory",
            name="last_said_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="memory",
            name="superseded_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="memory",
            name="tags",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(), blank=True, default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="memoryconflict",
            name="outdates",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="memoryconflict",
            name="reason",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="passage",
            name="is_new",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="rules",
            name="extracting_since",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="rules",
            name="extraction_endpoint",
            field=models.CharField(
                blank=True,
                default="",
                help_text="It is sent the user's turns and their related entries.",
                max_length=100,
                verbose_name="extract from each new run with",
            ),
        ),
        migrations.AddField(
            model_name="rules",
            name="update_endpoint",
            field=models.CharField(
                blank=True,
                default="",
                help_text="It is sent each new entry and its nearest ones, and says which the new one replaces.",
                max_length=100,
                verbose_name="compare entries with",
            ),
        ),
        migrations.AddField(
            model_name="subject",
            name="time_zone",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(condition=models.Q(("is_new", True)), fields=["id"], name="memory_to_compare"),
        ),
        # An entry names its successor in its reason. One that came too late to hold ended as it began.
        migrations.RunSQL(
            """
            UPDATE memory_memory SET superseded_at = occurred_at WHERE state = 'superseded';
            UPDATE memory_memory AS earlier SET superseded_at = later.occurred_at FROM memory_memory AS later
            WHERE earlier.state = 'superseded' AND earlier.project_id = later.project_id
            AND earlier.state_reason = 'Replaced by memory ' || left(later.id::text, 8) || '.';
            SET CONSTRAINTS ALL IMMEDIATE;
            """,
            migrations.RunSQL.noop,
        ),
    ]
