import uuid

import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("evals", "0001_initial"),
        ("llm", "0001_initial"),
        ("skills", "0001_initial"),
        ("trajectories", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Autonomy",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "level",
                    models.CharField(
                        choices=[
                            ("L0", "L0: people write"),
                            ("L1", "L1: it proposes, and a person starts the evaluation"),
                            ("L2", "L2: it proposes and evaluates"),
                        ],
                        default="L0",
                        max_length=2,
                    ),
                ),
                (
                    "method",
                    models.CharField(
                        choices=[("lessons", "Lesson appending"), ("reflective", "Reflective edit")],
                        default="lessons",
                        max_length=16,
                    ),
                ),
                (
                    "endpoint",
                    models.CharField(
                        blank=True,
                        help_text="The proposer's model. Lesson appending can do without one.",
                        max_length=64,
                    ),
                ),
                (
                    "every_hours",
                    models.PositiveSmallIntegerField(
                        default=24,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(720),
                        ],
                        verbose_name="every (hours)",
                    ),
                ),
                (
                    "token_budget",
                    models.PositiveIntegerField(
                        default=1000000,
                        help_text="For any 30 days. It covers proposing, and the evaluations that L2 starts.",
                    ),
                ),
                ("last_run_at", models.DateTimeField(blank=True, null=True)),
                (
                    "set_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "skill",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="autonomy", to="skills.skill"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "autonomies",
            },
        ),
        migrations.CreateModel(
            name="Card",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("cue", models.TextField(help_text="When it applies.", max_length=500)),
                (
                    "lesson",
                    models.TextField(help_text="What to do. Mark a guess at the reason as a guess.", max_length=1000),
                ),
                ("gist", models.CharField(db_index=True, max_length=64)),
                (
                    "stands_alone",
                    models.BooleanField(default=False, help_text="The lesson can be read without its cue."),
                ),
                (
                    "made_by",
                    models.CharField(
                        choices=[("rule", "Rule"), ("model", "Model"), ("person", "Person")], max_length=8
                    ),
                ),
                ("archived", models.TextField(blank=True)),
                ("last_used_at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="cards", to="accounts.project"
                    ),
                ),
                (
                    "skill",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="cards",
                        to="skills.skill",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("space", models.TextField()),
                ("mean", models.BinaryField()),
                ("tasks", models.PositiveIntegerField(help_text="How many distinct tasks the mean is of.")),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="clusters", to="accounts.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Contrast",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("runs", "A failed and a successful run"),
                            ("correction", "A failure and its correction"),
                            ("arms", "Two arms of an evaluation"),
                        ],
                        max_length=16,
                    ),
                ),
                ("difference", models.TextField(max_length=2000)),
                (
                    "origins",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=64), default=list, size=None
                    ),
                ),
                (
                    "card",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="contrasts", to="evolution.card"
                    ),
                ),
                (
                    "case",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="evals.frozencase"
                    ),
                ),
                (
                    "failed",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="contrasts_as_failed",
                        to="trajectories.trajectory",
                    ),
                ),
                (
                    "successful",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="contrasts_as_successful",
                        to="trajectories.trajectory",
                    ),
                ),
            ],
            options={
                "ordering": ["created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Diagnosis",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "cause",
                    models.CharField(
                        choices=[
                            ("skill_missing", "No skill covers it"),
                            ("not_loaded", "The skill was not loaded"),
                            ("not_applicable", "The skill did not apply"),
                            ("not_followed", "The skill was not followed"),
                            ("skill_wrong", "The skill is wrong or incomplete"),
                            ("stale_memory", "A memory was stale"),
                            ("tool", "A tool failed"),
                            ("policy", "A policy stood in the way"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "component",
                    models.CharField(blank=True, help_text="The skill, tool or memory at fault.", max_length=200),
                ),
                (
                    "steps",
                    django.contrib.postgres.fields.ArrayField(base_field=models.PositiveIntegerField(), size=None),
                ),
                ("explanation", models.TextField(blank=True, max_length=2000)),
                (
                    "made_by",
                    models.CharField(
                        choices=[("rule", "Rule"), ("model", "Model"), ("person", "Person")], max_length=8
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="diagnosis",
                        to="trajectories.trajectory",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "diagnoses",
            },
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="member",
                        serialize=False,
                        to="trajectories.trajectory",
                    ),
                ),
                ("closeness", models.FloatField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="members", to="evolution.cluster"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("leased_until", models.DateTimeField(null=True)),
                ("skill_name", models.CharField(blank=True, max_length=64)),
                ("of_a_cluster", models.BooleanField()),
                (
                    "method",
                    models.CharField(
                        choices=[
                            ("lessons", "Lesson appending"),
                            ("reflective", "Reflective edit"),
                            ("cards", "Diagnoses and cards only"),
                        ],
                        max_length=16,
                    ),
                ),
                ("is_scheduled", models.BooleanField(default=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("drafted", "Drafted"),
                            ("no_draft", "No draft"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="running",
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("tokens", models.PositiveIntegerField(default=0)),
                (
                    "asked_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="proposals",
                        to="evolution.cluster",
                    ),
                ),
                (
                    "endpoint",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="llm.endpoint"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="proposals", to="accounts.project"
                    ),
                ),
                (
                    "version",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="proposal",
                        to="skills.version",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Edit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.PositiveIntegerField()),
                ("end", models.PositiveIntegerField()),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("cards", models.ManyToManyField(related_name="edits", to="evolution.card")),
                (
                    "proposal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="edits", to="evolution.proposal"
                    ),
                ),
            ],
            options={
                "ordering": ["start", "id"],
            },
        ),
    ]
