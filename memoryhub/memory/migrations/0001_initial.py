import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("llm", "0001_initial"),
        ("trajectories", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "scope",
                    models.CharField(
                        choices=[("task", "Task"), ("user", "User"), ("project", "Project"), ("team", "Team")],
                        max_length=16,
                    ),
                ),
                ("thread", models.TextField(blank=True)),
                ("key", models.TextField(blank=True)),
                (
                    "form",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("example", "Example"),
                            ("summary", "Summary"),
                            ("lesson", "Lesson"),
                            ("failure_cause", "Failure cause"),
                            ("workflow", "Workflow"),
                            ("tool_template", "Tool template"),
                        ],
                        max_length=16,
                    ),
                ),
                ("content", models.TextField()),
                ("conditions", models.TextField(blank=True)),
                (
                    "about",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("task", "Task"),
                            ("environment", "Environment"),
                            ("self", "The agent itself"),
                        ],
                        default="user",
                        max_length=16,
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("assertion", "Assertion"),
                            ("observation", "Observation"),
                            ("belief", "Belief"),
                            ("constraint", "Constraint"),
                            ("commitment", "Commitment"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("tool", "Tool"),
                            ("repository", "Repository"),
                            ("document", "Document"),
                            ("agent", "Agent"),
                            ("external", "External"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "confidence",
                    models.FloatField(
                        default=1,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                ("core", models.BooleanField(default=False)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("occurred_at", models.DateTimeField()),
                ("run_hash", models.CharField(blank=True, max_length=64)),
                ("step", models.PositiveIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("active", "Active"),
                            ("superseded", "Superseded"),
                            ("expired", "Expired"),
                            ("revoked", "Revoked"),
                            ("archived", "Archived"),
                        ],
                        max_length=16,
                    ),
                ),
                ("state_reason", models.TextField(blank=True)),
                ("confirmed_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(null=True)),
                ("doubts", models.PositiveIntegerField(default=0)),
                ("helped", models.PositiveIntegerField(default=0)),
                ("misled", models.PositiveIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="memories", to="accounts.project"
                    ),
                ),
                (
                    "replaces",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="memory.memory"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "memories",
                "ordering": ["-created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stamp", models.UUIDField(default=uuid.uuid4)),
                ("terms", models.TextField()),
                ("speaker", models.TextField(blank=True)),
                ("is_question", models.BooleanField()),
                ("tells_when", models.BooleanField()),
                ("vector", models.BinaryField(default=bytes)),
                ("embedder", models.TextField(blank=True, db_index=True)),
                (
                    "memory",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="passage", to="memory.memory"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rules",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "budget",
                    models.PositiveIntegerField(
                        default=2000,
                        help_text="Past this many active entries, those unused for longest are archived.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(20000),
                        ],
                        verbose_name="entries a subject",
                    ),
                ),
                (
                    "half_life_days",
                    models.PositiveSmallIntegerField(
                        default=180,
                        help_text="The age at which an entry has lost half of the rank that recency can give it.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(3650),
                        ],
                        verbose_name="half-life (days)",
                    ),
                ),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="memory_rules", to="accounts.project"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "rules",
            },
        ),
        migrations.CreateModel(
            name="Subject",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("external_id", models.TextField()),
                ("hash", models.CharField(max_length=64)),
                ("opted_out", models.BooleanField(default=False)),
                ("link_digest", models.CharField(blank=True, db_index=True, max_length=64)),
                ("link_expires_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="subjects", to="accounts.project"
                    ),
                ),
            ],
            options={
                "ordering": ["external_id", "id"],
            },
        ),
        migrations.AddField(
            model_name="memory",
            name="subject",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="memories", to="memory.subject"
            ),
        ),
        migrations.CreateModel(
            name="Extraction",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("leased_until", models.DateTimeField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("running", "Running"), ("done", "Done"), ("incomplete", "Incomplete")],
                        db_index=True,
                        max_length=16,
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("steps_read", models.PositiveIntegerField(default=0)),
                (
                    "endpoint",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="llm.endpoint"
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="extraction",
                        to="trajectories.trajectory",
                    ),
                ),
                (
                    "subject",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="memory.subject"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hash", models.CharField(db_index=True, max_length=64)),
                (
                    "subject",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="aliases", to="memory.subject"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "aliases",
            },
        ),
        migrations.CreateModel(
            name="Flag",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[("stale", "Stale"), ("wrong_scope", "Wrong scope"), ("unreliable", "Unreliable")],
                        max_length=16,
                    ),
                ),
                ("author", models.TextField()),
                ("is_open", models.BooleanField(default=True)),
                (
                    "memory",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="flags", to="memory.memory"
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at", "id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_open", True)), fields=("memory", "kind"), name="memory_one_open_flag"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Clash",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "resolution",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("replace", "The newer replaces the older"),
                            ("keep_older", "The older stands"),
                            ("keep_both", "Keep both"),
                            ("split", "Each holds under its own conditions"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "newer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="clashes_as_newer", to="memory.memory"
                    ),
                ),
                (
                    "older",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="clashes_as_older", to="memory.memory"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "clashes",
                "ordering": ["created_at", "id"],
                "constraints": [models.UniqueConstraint(fields=("newer", "older"), name="memory_one_clash_a_pair")],
            },
        ),
        migrations.CreateModel(
            name="Recall",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("subject_hash", models.CharField(blank=True, max_length=64)),
                ("run_hash", models.CharField(blank=True, max_length=64)),
                ("caller", models.TextField()),
                (
                    "memory_ids",
                    django.contrib.postgres.fields.ArrayField(base_field=models.UUIDField(), default=list, size=None),
                ),
                ("is_credited", models.BooleanField(default=False)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="recalls", to="accounts.project"
                    ),
                ),
            ],
            options={
                "ordering": ["-created_at", "id"],
                "indexes": [
                    models.Index(fields=["project", "subject_hash"], name="memory_recalls_by_subject"),
                    models.Index(fields=["project", "created_at"], name="memory_recalls_by_time"),
                    models.Index(
                        condition=models.Q(("run_hash", ""), _negated=True),
                        fields=["run_hash"],
                        name="memory_recalls_by_run",
                    ),
                    django.contrib.postgres.indexes.GinIndex(fields=["memory_ids"], name="memory_recalls_by_entry"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("number", models.PositiveIntegerField()),
                ("author", models.TextField()),
                ("content", models.TextField()),
                ("conditions", models.TextField(blank=True)),
                (
                    "about",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("task", "Task"),
                            ("environment", "Environment"),
                            ("self", "The agent itself"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("assertion", "Assertion"),
                            ("observation", "Observation"),
                            ("belief", "Belief"),
                            ("constraint", "Constraint"),
                            ("commitment", "Commitment"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("tool", "Tool"),
                            ("repository", "Repository"),
                            ("document", "Document"),
                            ("agent", "Agent"),
                            ("external", "External"),
                        ],
                        max_length=16,
                    ),
                ),
                ("confidence", models.FloatField()),
                ("core", models.BooleanField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "memory",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="revisions", to="memory.memory"
                    ),
                ),
            ],
            options={
                "ordering": ["-number"],
                "constraints": [
                    models.UniqueConstraint(fields=("memory", "number"), name="memory_one_revision_a_number")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="subject",
            constraint=models.UniqueConstraint(fields=("project", "hash"), name="memory_one_subject_an_id"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(fields=["project", "-created_at"], name="memory_by_project"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(
                condition=models.Q(("scope__in", ("project", "team"))), fields=["project"], name="memory_shared"
            ),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(
                condition=models.Q(("scope", "task")), fields=["project", "thread"], name="memory_by_task"
            ),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(condition=models.Q(("state", "pending")), fields=["project"], name="memory_pending"),
        ),
        migrations.AddIndex(
            model_name="memory",
            index=models.Index(
                condition=models.Q(("run_hash", ""), _negated=True), fields=["run_hash"], name="memory_by_run"
            ),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.CheckConstraint(
                condition=models.Q(("scope", "user"), ("subject", None), _negated=True),
                name="memory_user_scope_has_a_subject",
            ),
        ),
        migrations.AddConstraint(
            model_name="memory",
            constraint=models.CheckConstraint(
                condition=models.Q(("scope", "task"), ("thread", ""), _negated=True),
                name="memory_task_scope_has_a_thread",
            ),
        ),
        migrations.AddConstraint(
            model_name="alias",
            constraint=models.UniqueConstraint(fields=("subject", "hash"), name="memory_each_alias_once"),
        ),
    ]
