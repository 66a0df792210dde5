import datetime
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
        ("evals", "0001_initial"),
        ("llm", "0001_initial"),
        ("skills", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("key", models.CharField(max_length=200)),
                ("number", models.PositiveIntegerField()),
                ("round", models.PositiveSmallIntegerField()),
                ("changes", models.JSONField(default=dict)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("context_tokens", models.PositiveIntegerField(default=0)),
                ("focus", models.CharField(blank=True, max_length=200)),
                ("hypothesis", models.TextField(blank=True)),
                ("learning_skill", models.TextField(blank=True)),
                ("stands_for", models.CharField(blank=True, max_length=64)),
                (
                    "verdict",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("helped", "Helped"),
                            ("hurt", "Hurt"),
                            ("no_effect", "No effect"),
                            ("confounded", "Confounded"),
                            ("dropped", "Dropped"),
                        ],
                        max_length=16,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                (
                    "origin",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.version"
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="children",
                        to="campaigns.attempt",
                    ),
                ),
                (
                    "proposed_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Campaign",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "method",
                    models.CharField(
                        choices=[
                            ("lessons", "Lesson appending"),
                            ("reflective", "Reflective edit"),
                            ("harness2", "Harness²"),
                            ("meta_harness", "Meta-Harness"),
                            ("mce", "MCE"),
                            ("she", "SHE"),
                            ("recuris", "Recuris"),
                            ("memevolve", "MemEvolve"),
                        ],
                        max_length=16,
                    ),
                ),
                ("proposer_model", models.CharField(blank=True, max_length=200)),
                (
                    "rounds",
                    models.PositiveSmallIntegerField(
                        default=3,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(20),
                        ],
                    ),
                ),
                (
                    "candidates",
                    models.PositiveSmallIntegerField(
                        default=3,
                        help_text="Designs a round.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(8),
                        ],
                    ),
                ),
                (
                    "batch",
                    models.PositiveSmallIntegerField(
                        default=20,
                        help_text="Learning cases that a round runs.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                (
                    "finalists",
                    models.PositiveSmallIntegerField(
                        default=2,
                        help_text="Candidates that join the base in the finals.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(8),
                        ],
                    ),
                ),
                (
                    "extra",
                    models.PositiveSmallIntegerField(
                        default=20,
                        help_text="Further cases for the finals.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                (
                    "creativity",
                    models.FloatField(
                        default=0.5,
                        help_text="How far a design may stray from its base, from 0 to 1.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "repeats",
                    models.PositiveSmallIntegerField(
                        default=3,
                        help_text="Runs of each case that the proposer compares.",
                        validators=[
                            django.core.validators.MinValueValidator(2),
                            django.core.validators.MaxValueValidator(9),
                        ],
                    ),
                ),
                (
                    "selection_percent",
                    models.PositiveSmallIntegerField(
                        default=30,
                        help_text="The share of train cases that is kept from the proposer, to choose by.",
                        validators=[
                            django.core.validators.MinValueValidator(10),
                            django.core.validators.MaxValueValidator(70),
                        ],
                        verbose_name="selection set (%)",
                    ),
                ),
                (
                    "seed",
                    models.PositiveIntegerField(
                        default=0, help_text="It fixes the split, the batches and any design by rule."
                    ),
                ),
                (
                    "token_budget",
                    models.PositiveBigIntegerField(
                        help_text="By default, twice the estimate.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000000),
                        ],
                    ),
                ),
                (
                    "minutes",
                    models.PositiveIntegerField(
                        default=120,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(43200),
                        ],
                        verbose_name="time budget (minutes)",
                    ),
                ),
                (
                    "selection_keys",
                    django.contrib.postgres.fields.ArrayField(base_field=models.CharField(max_length=100), size=None),
                ),
                ("estimate", models.JSONField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("planned", "Planned"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("found", "Found a change"),
                            ("nothing_found", "Nothing found"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="planned",
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("round", models.PositiveSmallIntegerField(default=0)),
                ("is_closing", models.BooleanField(default=False)),
                ("time_before", models.DurationField(default=datetime.timedelta)),
                ("running_since", models.DateTimeField(null=True)),
                (
                    "base",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.version"
                    ),
                ),
                (
                    "best",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="campaigns.attempt",
                    ),
                ),
                (
                    "learning_draft",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.version"
                    ),
                ),
                (
                    "learning_skill",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.version"
                    ),
                ),
                (
                    "planned_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "proposer",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="llm.endpoint"
                    ),
                ),
                (
                    "skill",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="campaigns", to="skills.skill"
                    ),
                ),
                (
                    "started_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "stock",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="campaign", to="evals.evaluation"
                    ),
                ),
                (
                    "suggestion",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="skills.suggestion",
                    ),
                ),
                (
                    "version",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="campaign",
                        to="skills.version",
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at", "id"],
            },
        ),
        migrations.AddField(
            model_name="attempt",
            name="campaign",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="attempts", to="campaigns.campaign"
            ),
        ),
        migrations.CreateModel(
            name="Memo",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("key", models.CharField(max_length=200)),
                ("round", models.PositiveSmallIntegerField()),
                ("request", models.JSONField(null=True)),
                ("value", models.JSONField(null=True)),
                ("tokens", models.PositiveBigIntegerField(default=0)),
                (
                    "campaign",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memos", to="campaigns.campaign"
                    ),
                ),
            ],
            options={
                "ordering": ["created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("key", models.CharField(max_length=200)),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("collect", "Runs to learn from"),
                            ("probe", "Probe"),
                            ("tournament", "Tournament"),
                            ("finals", "Finals"),
                            ("selection", "Selection"),
                            ("ablation", "Ablation"),
                            ("retry", "Plain retry"),
                        ],
                        max_length=16,
                    ),
                ),
                ("round", models.PositiveSmallIntegerField()),
                ("results", models.JSONField(null=True)),
                ("tokens", models.PositiveBigIntegerField(default=0)),
                ("mean_tokens", models.FloatField(null=True)),
                ("mean_latency_ms", models.FloatField(null=True)),
                ("rank", models.PositiveSmallIntegerField(null=True)),
                (
                    "attempt",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="batches",
                        to="campaigns.attempt",
                    ),
                ),
                (
                    "evaluation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="batch", to="evals.evaluation"
                    ),
                ),
                (
                    "campaign",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="campaigns.campaign"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "batches",
                "ordering": ["created_at", "id"],
                "constraints": [models.UniqueConstraint(fields=("campaign", "key"), name="campaigns_one_batch_a_key")],
            },
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("campaign", "key"), name="campaigns_one_attempt_a_key"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("campaign", "number"), name="campaigns_one_attempt_a_number"),
        ),
        migrations.AddConstraint(
            model_name="memo",
            constraint=models.UniqueConstraint(fields=("campaign", "key"), name="campaigns_one_memo_a_key"),
        ),
    ]
