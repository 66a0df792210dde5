import uuid

import django.db.models.deletion
import django.utils.timezone
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_ci_role"),
        ("skills", "0014_returned_versions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Release",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("number", models.PositiveIntegerField()),
                ("note", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.AddField(
            model_name="evaluation",
            name="other_baselines",
            field=models.ManyToManyField(related_name="+", to="skills.version"),
        ),
        migrations.AddField(
            model_name="version",
            name="is_removal",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="version",
            name="state",
            field=models.CharField(
                choices=[
                    ("draft", "Draft"),
                    ("evaluating", "Evaluating"),
                    ("candidate", "Candidate"),
                    ("approved", "Approved"),
                    ("canary", "Canary"),
                    ("published", "Published"),
                    ("deprecated", "Deprecated"),
                    ("retired", "Retired"),
                    ("removed", "Removed"),
                    ("returned", "Returned"),
                    ("withdrawn", "Withdrawn"),
                    ("rejected", "Rejected"),
                    ("quarantined", "Quarantined"),
                ],
                default="draft",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="release",
            name="created_by",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="release",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="releases", to="accounts.project"
            ),
        ),
        migrations.AddField(
            model_name="evaluation",
            name="release",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="evaluations", to="skills.release"
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="release",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="versions", to="skills.release"
            ),
        ),
        migrations.AddConstraint(
            model_name="release",
            constraint=models.UniqueConstraint(fields=("project", "number"), name="skills_one_release_a_number"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="version",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_release",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (OLD.is_removal <> NEW.is_removal OR OLD.release_id IS NOT NULL AND OLD.release_id IS DISTINCT FROM NEW.release_id)",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="53a56258e9ce1ab0328934b3baf93ac3bb9c549a",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_release_1a110",
                    table="skills_version",
                    when="BEFORE",
                ),
            ),
        ),
    ]
