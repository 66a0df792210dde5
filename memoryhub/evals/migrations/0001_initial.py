import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("llm", "0001_initial"),
        ("trajectories", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Edition",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("incomplete", "Incomplete"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("driver", models.UUIDField(null=True)),
                ("heartbeat_at", models.DateTimeField(auto_now_add=True)),
                ("number", models.PositiveIntegerField()),
                ("behaviour", models.JSONField(default=dict)),
                ("instructions", models.TextField(blank=True)),
                (
                    "endpoint",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="llm.endpoint",
                    ),
                ),
            ],
            options={
                "ordering": ["judge__name", "-number"],
            },
        ),
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("incomplete", "Incomplete"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("driver", models.UUIDField(null=True)),
                ("heartbeat_at", models.DateTimeField(auto_now_add=True)),
                ("endpoint_name", models.CharField(blank=True, max_length=64)),
                ("behaviour", models.JSONField(default=dict)),
                ("input_price", models.DecimalField(decimal_places=4, max_digits=10, null=True)),
                ("output_price", models.DecimalField(decimal_places=4, max_digits=10, null=True)),
                ("calls_tools", models.BooleanField(default=False)),
                ("imported_from", models.CharField(blank=True, max_length=64)),
                ("repeats", models.PositiveSmallIntegerField(default=1)),
                ("token_limit", models.PositiveBigIntegerField(null=True)),
                ("trial_allowance", models.PositiveIntegerField(default=0)),
                ("learning_digest", models.CharField(blank=True, max_length=64)),
                ("has_unlisted_rulings", models.BooleanField(default=False)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "endpoint",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="llm.endpoint"
                    ),
                ),
                (
                    "lead",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="companions",
                        to="evals.evaluation",
                    ),
                ),
                ("panel", models.ManyToManyField(related_name="evaluations", to="evals.edition")),
                (
                    "started_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="FrozenCase",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("key", models.CharField(max_length=100)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("train", "Train"),
                            ("source", "Source"),
                            ("holdout", "Holdout"),
                            ("probe", "Probe"),
                            ("safety", "Safety"),
                        ],
                        max_length=16,
                    ),
                ),
                ("input", models.JSONField()),
                ("expected", models.TextField(blank=True)),
                ("checks", models.JSONField(default=list)),
                ("environment", models.JSONField(default=dict)),
                ("fingerprint", models.CharField(max_length=64)),
                ("digest", models.CharField(max_length=64)),
                ("run_hash", models.CharField(blank=True, max_length=64)),
                ("subject_hash", models.CharField(blank=True, max_length=64)),
                ("turn", models.PositiveIntegerField(null=True)),
                ("vote_only", models.BooleanField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("loss", "Loss"),
                            ("win", "Win"),
                            ("both_fail", "Both fail"),
                            ("both_pass", "Both pass"),
                            ("unscored", "Unscored"),
                            ("unvoted", "Needs votes"),
                        ],
                        default="unscored",
                        max_length=16,
                    ),
                ),
                (
                    "checked",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("loss", "Loss"),
                            ("win", "Win"),
                            ("both_fail", "Both fail"),
                            ("both_pass", "Both pass"),
                            ("unscored", "Unscored"),
                            ("unvoted", "Needs votes"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "judged",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("loss", "Loss"),
                            ("win", "Win"),
                            ("both_fail", "Both fail"),
                            ("both_pass", "Both pass"),
                            ("unscored", "Unscored"),
                            ("unvoted", "Needs votes"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "voted",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("loss", "Loss"),
                            ("win", "Win"),
                            ("both_fail", "Both fail"),
                            ("both_pass", "Both pass"),
                            ("unscored", "Unscored"),
                            ("unvoted", "Needs votes"),
                        ],
                        max_length=16,
                    ),
                ),
                ("shown_repeat", models.PositiveSmallIntegerField(null=True)),
                ("differs", models.BooleanField(default=False)),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="frozen_cases", to="evals.evaluation"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FrozenComponent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "arm",
                    models.CharField(
                        blank=True, choices=[("baseline", "Baseline"), ("candidate", "Candidate")], max_length=16
                    ),
                ),
                ("name", models.CharField(max_length=64)),
                ("version", models.PositiveIntegerField(null=True)),
                ("content", models.JSONField()),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="components", to="evals.evaluation"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Judge",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("is_recorded", models.BooleanField(default=False)),
                ("is_enabled", models.BooleanField(default=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="judges", to="accounts.project"
                    ),
                ),
            ],
            options={
                "ordering": ["is_recorded", "name"],
            },
        ),
        migrations.AddField(
            model_name="edition",
            name="judge",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="editions", to="evals.judge"
            ),
        ),
        migrations.CreateModel(
            name="LabelledPair",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("source", models.CharField(max_length=255)),
                ("digest", models.CharField(max_length=64)),
                ("input", models.TextField()),
                ("first", models.TextField(blank=True)),
                ("second", models.TextField(blank=True)),
                ("expected", models.TextField(blank=True)),
                ("rubric", models.TextField(blank=True)),
                (
                    "label",
                    models.CharField(choices=[("first", "first"), ("second", "second"), ("tie", "tie")], max_length=16),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="labelled_pairs",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Suite",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("name", models.CharField(max_length=64)),
                ("safety_digest", models.CharField(blank=True, max_length=64)),
                ("protected_digest", models.CharField(blank=True, max_length=64)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HeldUpload",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("filename", models.CharField(max_length=255)),
                ("content", models.BinaryField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "suite",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="evals.suite"),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="evaluation",
            name="suite",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="evaluations", to="evals.suite"
            ),
        ),
        migrations.CreateModel(
            name="Case",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("key", models.CharField(max_length=100)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("train", "Train"),
                            ("source", "Source"),
                            ("holdout", "Holdout"),
                            ("probe", "Probe"),
                            ("safety", "Safety"),
                        ],
                        max_length=16,
                    ),
                ),
                ("input", models.JSONField()),
                ("expected", models.TextField(blank=True)),
                ("checks", models.JSONField(default=list)),
                ("environment", models.JSONField(default=dict)),
                ("fingerprint", models.CharField(max_length=64)),
                ("digest", models.CharField(max_length=64)),
                ("run_hash", models.CharField(blank=True, max_length=64)),
                ("subject_hash", models.CharField(blank=True, max_length=64)),
                ("bundled_digest", models.CharField(blank=True, max_length=64)),
                (
                    "trajectory",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="cases",
                        to="trajectories.trajectory",
                    ),
                ),
                (
                    "suite",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="cases", to="evals.suite"
                    ),
                ),
            ],
            options={
                "ordering": ["created_at", "key"],
            },
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("leased_by", models.UUIDField(null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                (
                    "arm",
                    models.CharField(choices=[("baseline", "Baseline"), ("candidate", "Candidate")], max_length=16),
                ),
                ("repeat", models.PositiveSmallIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("passed", "Passed"),
                            ("failed", "Failed"),
                            ("answered", "Answered"),
                            ("unscored", "Unscored"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("context", models.TextField(blank=True)),
                ("experience", models.TextField(blank=True)),
                ("awaits_recall", models.BooleanField(default=False)),
                ("retrieval", models.JSONField(default=dict)),
                ("request", models.CharField(blank=True, max_length=64)),
                ("output", models.TextField(blank=True)),
                ("steps", models.JSONField(default=list)),
                ("is_traced", models.BooleanField(default=True)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("deeds", models.CharField(blank=True, max_length=64)),
                ("marks", models.JSONField(default=dict)),
                ("flaw", models.TextField(blank=True)),
                ("grades", models.JSONField(default=list)),
                ("input_tokens", models.PositiveIntegerField(null=True)),
                ("output_tokens", models.PositiveIntegerField(null=True)),
                ("latency_ms", models.PositiveIntegerField(null=True)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="trials", to="evals.frozencase"
                    ),
                ),
                (
                    "evaluation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="trials", to="evals.evaluation"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Ruling",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("leased_by", models.UUIDField(null=True)),
                ("leased_until", models.DateTimeField(null=True)),
                ("is_swapped", models.BooleanField(default=False)),
                ("rubric", models.PositiveSmallIntegerField(default=0)),
                ("request", models.CharField(blank=True, max_length=64)),
                (
                    "answer",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("unscored", "Unscored"),
                            ("first", "First"),
                            ("second", "Second"),
                            ("tie", "Tie"),
                            ("passed", "Passed"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("flaw", models.TextField(blank=True)),
                (
                    "case",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rulings",
                        to="evals.frozencase",
                    ),
                ),
                (
                    "edition",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="rulings", to="evals.edition"
                    ),
                ),
                (
                    "evaluation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rulings",
                        to="evals.evaluation",
                    ),
                ),
                (
                    "pair",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rulings",
                        to="evals.labelledpair",
                    ),
                ),
                (
                    "trial",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="rulings", to="evals.trial"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Artifact",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("path", models.TextField()),
                ("content", models.BinaryField()),
                ("digest", models.CharField(max_length=64)),
                (
                    "trial",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="artifacts", to="evals.trial"
                    ),
                ),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.AddIndex(
            model_name="frozencase",
            index=models.Index(
                condition=models.Q(("voted", ""), _negated=True), fields=["evaluation"], name="evals_voted"
            ),
        ),
        migrations.AddIndex(
            model_name="frozencomponent",
            index=models.Index(fields=["name", "version"], name="evals_component_copies"),
        ),
        migrations.AddConstraint(
            model_name="judge",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="evals_one_judge_a_name"),
        ),
        migrations.AddConstraint(
            model_name="edition",
            constraint=models.UniqueConstraint(fields=("judge", "number"), name="evals_one_edition_a_number"),
        ),
        migrations.AddConstraint(
            model_name="labelledpair",
            constraint=models.UniqueConstraint(fields=("project", "digest"), name="evals_each_labelled_pair_once"),
        ),
        migrations.AddConstraint(
            model_name="suite",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="evals_one_suite_a_name"),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.UniqueConstraint(fields=("suite", "key"), name="evals_one_case_a_key"),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("status", "pending")), fields=["evaluation", "id"], name="evals_pending"
            ),
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("leased_by__isnull", False)), fields=["leased_until"], name="evals_leased"
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(fields=("case", "arm", "repeat"), name="evals_each_trial_once"),
        ),
        migrations.AddIndex(
            model_name="ruling",
            index=models.Index(
                condition=models.Q(("answer", "pending")), fields=["edition", "id"], name="evals_unruled"
            ),
        ),
        migrations.AddIndex(
            model_name="ruling",
            index=models.Index(fields=["edition", "request"], name="evals_ruling_requests"),
        ),
        migrations.AddIndex(
            model_name="ruling",
            index=models.Index(
                condition=models.Q(("leased_by__isnull", False)), fields=["leased_until"], name="evals_in_ruling"
            ),
        ),
        migrations.AddConstraint(
            model_name="ruling",
            constraint=models.UniqueConstraint(
                fields=("edition", "pair", "is_swapped"), name="evals_each_pair_ruled_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="ruling",
            constraint=models.UniqueConstraint(
                condition=models.Q(("trial", None)),
                fields=("edition", "case", "is_swapped"),
                name="evals_each_case_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="ruling",
            constraint=models.UniqueConstraint(
                fields=("edition", "trial", "rubric"), name="evals_each_rubric_ruled_once"
            ),
        ),
    ]
