import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

# Each cluster stays as it is, and becomes the one cluster of a topic.
MAKE_TOPICS = """
    INSERT INTO evolution_topic (id, created_at, project_id, space, mean, tasks)
    SELECT id, created_at, project_id, space, mean, tasks FROM evolution_cluster;
    UPDATE evolution_cluster SET topic_id = id;
    SET CONSTRAINTS ALL IMMEDIATE;
    SET CONSTRAINTS ALL DEFERRED;
"""
ENDINGS = [
    ("error", "{tool} gave an error"),
    ("handoff", "Handed over to a person"),
    ("action", "The last action was {tool}"),
    ("no_action", "Only looked things up"),
]


def topic(*, null: bool) -> models.ForeignKey:
    return models.ForeignKey(
        null=null, on_delete=django.db.models.deletion.CASCADE, related_name="clusters", to="evolution.topic"
    )


class Migration(migrations.Migration):
    dependencies = [("accounts", "0007_subjects_scope"), ("evolution", "0006_embedder_name")]

    operations = [
        migrations.CreateModel(
            name="Topic",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("space", models.TextField()),
                ("mean", models.BinaryField()),
                ("tasks", models.PositiveIntegerField(help_text="How many distinct tasks the mean is of.")),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="topics", to="accounts.project"
                    ),
                ),
            ],
            options={"abstract": False},
        ),
        migrations.AddField("cluster", "topic", topic(null=True)),
        migrations.RunSQL(MAKE_TOPICS, migrations.RunSQL.noop),
        migrations.AlterField("cluster", "topic", topic(null=False)),
        migrations.RemoveField("cluster", "space"),
        migrations.RemoveField("cluster", "mean"),
        migrations.RemoveField("cluster", "tasks"),
        migrations.AddField("cluster", "ending", models.CharField(blank=True, choices=ENDINGS, max_length=16)),
        migrations.AddField("cluster", "tool", models.CharField(blank=True, max_length=200)),
        migrations.AddConstraint(
            "cluster", models.UniqueConstraint(fields=("topic", "ending", "tool"), name="evolution_each_ending_once")
        ),
        migrations.AddField("member", "step_count", models.PositiveIntegerField(null=True)),
    ]
