import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import skills.models.traffic


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("evals", "0001_initial"),
        ("trajectories", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Assessment",
            fields=[
                (
                    "evaluation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="assessment",
                        serialize=False,
                        to="evals.evaluation",
                    ),
                ),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("gating", "Evaluation"),
                            ("trial", "Trial run"),
                            ("adoption", "Adoption"),
                            ("solver", "Further evaluation"),
                            ("rerun", "Safety rerun"),
                        ],
                        max_length=16,
                    ),
                ),
                ("policy", models.JSONField()),
                ("safety_digest", models.CharField(blank=True, max_length=64)),
                ("protected_digest", models.CharField(blank=True, max_length=64)),
                ("bundle_faults", models.JSONField(default=list)),
                ("holdout_uses", models.PositiveIntegerField(default=0)),
                ("gates", models.JSONField(default=list)),
                ("votes", models.JSONField(default=dict)),
                ("report", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["-evaluation__created_at"],
            },
        ),
        migrations.CreateModel(
            name="Rollout",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("salt", models.CharField(max_length=32)),
                ("percent", models.PositiveSmallIntegerField()),
                ("expires_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("margin", models.FloatField()),
                (
                    "verdict",
                    models.CharField(
                        choices=[("collecting", "Collecting"), ("safe", "Safe"), ("harmful", "Harmful")],
                        default="collecting",
                        max_length=16,
                    ),
                ),
                ("harm_wealth", models.JSONField(default=skills.models.traffic.even_wealth)),
                ("safety_wealth", models.JSONField(default=skills.models.traffic.even_wealth)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "approvers",
                    models.PositiveSmallIntegerField(
                        default=1,
                        help_text="How many people must approve a version.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(10),
                        ],
                    ),
                ),
                ("strict", models.BooleanField(default=False, help_text="No unknown gate can be waived.")),
                (
                    "endpoint",
                    models.CharField(
                        blank=True,
                        help_text="If set, only this endpoint's results count.",
                        max_length=64,
                        verbose_name="gating endpoint",
                    ),
                ),
                (
                    "repeats",
                    models.PositiveSmallIntegerField(
                        default=1,
                        help_text="The fewest runs of each case on each arm.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(9),
                        ],
                    ),
                ),
                (
                    "pairs",
                    models.PositiveSmallIntegerField(
                        default=10,
                        help_text="Pairs a reviewer is dealt, beside vote-only cases.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(200),
                        ],
                    ),
                ),
                (
                    "alpha",
                    models.FloatField(
                        default=0.05,
                        help_text="The largest one-sided p that counts as a gain or as harm.",
                        validators=[
                            django.core.validators.MinValueValidator(0.0001),
                            django.core.validators.MaxValueValidator(0.2),
                        ],
                        verbose_name="significance level",
                    ),
                ),
                (
                    "margin",
                    models.FloatField(
                        default=0.05,
                        help_text="How far below the baseline still counts as no worse; 0.05 is 5 points.",
                        validators=[
                            django.core.validators.MinValueValidator(0.001),
                            django.core.validators.MaxValueValidator(0.5),
                        ],
                        verbose_name="no-worse margin",
                    ),
                ),
                (
                    "least_cases",
                    models.PositiveIntegerField(
                        default=60,
                        help_text="The fewest scored holdout cases that can show it.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(20000),
                        ],
                        verbose_name="cases for no worse",
                    ),
                ),
                (
                    "token_saving",
                    models.FloatField(
                        default=0.1,
                        help_text="The fall in tokens that makes no worse worth having; 0.1 is 10%.",
                        validators=[
                            django.core.validators.MinValueValidator(0.01),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "most_unscored",
                    models.FloatField(
                        default=0.05,
                        help_text="Past this share of holdout cases with no result, the gate is unknown.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(0.5),
                        ],
                        verbose_name="unscored share",
                    ),
                ),
                (
                    "most_holdout_uses",
                    models.PositiveSmallIntegerField(
                        default=10,
                        help_text="Evaluations that a holdout can take before half its cases must be new.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                        verbose_name="holdout uses",
                    ),
                ),
                (
                    "token_limit",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Mean tokens a case, in and out.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "latency_limit_ms",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Mean milliseconds a case.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="latency limit",
                    ),
                ),
                (
                    "always_on_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        default=8000,
                        help_text="Estimated tokens that all always-on components may add to a request. Empty for no limit.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="always-on budget",
                    ),
                ),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="policy", to="accounts.project"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "policies",
            },
        ),
        migrations.CreateModel(
            name="RerunSchedule",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "every_hours",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="Leave it empty for never.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(720),
                        ],
                        verbose_name="every (hours)",
                    ),
                ),
                (
                    "endpoint",
                    models.CharField(
                        blank=True,
                        help_text="By default, the one on which each live version was evaluated.",
                        max_length=64,
                    ),
                ),
                ("due_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Skill",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("name", models.CharField(max_length=64)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("skill", "Skill"),
                            ("subagent", "Subagent"),
                            ("knowledge", "Knowledge"),
                            ("system_prompt", "System prompt"),
                            ("tool_guidance", "Tool guidance"),
                            ("memory_notes", "Memory notes"),
                            ("script", "Script"),
                            ("plugin", "Plugin"),
                            ("guardrails", "Guardrails"),
                            ("rule_bank", "Rule bank"),
                            ("safety_memory", "Safety memory"),
                            ("tool_policy", "Tool policy"),
                            ("working_state", "Working state"),
                            ("memory_architecture", "Memory architecture"),
                            ("learning_skill", "Learning skill"),
                        ],
                        default="skill",
                        max_length=32,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="skills", to="accounts.project"
                    ),
                ),
                (
                    "suite",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="skill", to="evals.suite"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("number", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=64)),
                ("file_count", models.PositiveSmallIntegerField()),
                ("description", models.TextField(blank=True)),
                ("instructions", models.TextField(blank=True)),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("always", "Always"),
                            ("files", "By file pattern"),
                            ("request", "On request"),
                            ("manual", "Manual"),
                        ],
                        default="request",
                        max_length=16,
                    ),
                ),
                ("paths", models.JSONField(default=list)),
                ("config", models.JSONField(default=dict)),
                ("declared_version", models.TextField(blank=True)),
                ("problems", models.JSONField(default=list)),
                ("note", models.TextField(blank=True)),
                ("submitter_reads_holdout", models.BooleanField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("evaluating", "Evaluating"),
                            ("candidate", "Candidate"),
                            ("approved", "Approved"),
                            ("canary", "Canary"),
                            ("published", "Published"),
                            ("deprecated", "Deprecated"),
                            ("rejected", "Rejected"),
                            ("quarantined", "Quarantined"),
                        ],
                        default="draft",
                        max_length=16,
                    ),
                ),
                ("state_since", models.DateTimeField(auto_now_add=True)),
                ("state_reason", models.TextField(blank=True)),
                ("first_published_at", models.DateTimeField(null=True)),
                ("rejected_under", models.JSONField(null=True)),
                ("self_approved", models.BooleanField(default=False)),
                ("is_purged", models.BooleanField(default=False)),
                (
                    "assessment",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.assessment"
                    ),
                ),
                ("claims", models.ManyToManyField(related_name="claimed_by", to="evals.case")),
                ("coauthors", models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL)),
                (
                    "retry_of",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.version"
                    ),
                ),
                (
                    "rollout",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.rollout"
                    ),
                ),
                (
                    "skill",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="versions", to="skills.skill"
                    ),
                ),
                (
                    "submitted_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.CreateModel(
            name="Use",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=64)),
                ("at", models.DateTimeField()),
                ("success", models.BooleanField(null=True)),
                ("safety_incident", models.BooleanField(default=False)),
                (
                    "served_as",
                    models.CharField(
                        blank=True,
                        choices=[("live", "Live"), ("pinned", "Pinned"), ("canary", "Canary"), ("control", "Control")],
                        max_length=16,
                    ),
                ),
                ("share", models.FloatField(null=True)),
                ("subject_hash", models.CharField(blank=True, max_length=64)),
                (
                    "rollout",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.rollout"
                    ),
                ),
                (
                    "trajectory",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="uses",
                        to="trajectories.trajectory",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="uses", to="skills.version"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Suggestion",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("name", models.CharField(max_length=64)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("skill", "Skill"),
                            ("subagent", "Subagent"),
                            ("knowledge", "Knowledge"),
                            ("system_prompt", "System prompt"),
                            ("tool_guidance", "Tool guidance"),
                            ("memory_notes", "Memory notes"),
                            ("script", "Script"),
                            ("plugin", "Plugin"),
                            ("guardrails", "Guardrails"),
                            ("rule_bank", "Rule bank"),
                            ("safety_memory", "Safety memory"),
                            ("tool_policy", "Tool policy"),
                            ("working_state", "Working state"),
                            ("memory_architecture", "Memory architecture"),
                            ("learning_skill", "Learning skill"),
                        ],
                        max_length=32,
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("files", models.JSONField()),
                ("executable", models.JSONField(default=list)),
                ("reason", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("open", "Open"), ("adopted", "Adopted"), ("dismissed", "Dismissed")],
                        default="open",
                        max_length=16,
                    ),
                ),
                (
                    "decided_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="suggestions", to="accounts.project"
                    ),
                ),
                ("runs", models.ManyToManyField(related_name="+", to="trajectories.trajectory")),
                (
                    "suggested_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.version"
                    ),
                ),
            ],
            options={
                "ordering": ["created_at", "id"],
            },
        ),
        migrations.AddField(
            model_name="rollout",
            name="control",
            field=models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="skills.version"),
        ),
        migrations.AddField(
            model_name="rollout",
            name="version",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="rollouts", to="skills.version"
            ),
        ),
        migrations.CreateModel(
            name="File",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                ("content", models.BinaryField()),
                ("is_executable", models.BooleanField(default=False)),
                (
                    "version",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="files", to="skills.version"
                    ),
                ),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.AddField(
            model_name="assessment",
            name="baseline",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="baseline_of", to="skills.version"
            ),
        ),
        migrations.AddField(
            model_name="assessment",
            name="version",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="assessments", to="skills.version"
            ),
        ),
        migrations.CreateModel(
            name="Observation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject_hash", models.CharField(max_length=64)),
                ("on_canary", models.BooleanField()),
                ("share", models.FloatField()),
                ("failed", models.BooleanField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "rollout",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="observations", to="skills.rollout"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("rollout", "subject_hash"), name="skills_each_subject_once")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="skill",
            constraint=models.UniqueConstraint(fields=("project", "name"), name="skills_one_skill_a_name"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="skill",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_kind",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."kind" IS DISTINCT FROM (NEW."kind"))',
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="73dfc5c5c09cf7bb9be3a1eec7a2f480e141199b",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_kind_cb63c",
                    table="skills_skill",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(fields=["state", "state_since"], name="skills_version_by_state"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("skill", "number"), name="skills_one_version_a_number"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "published")), fields=("skill",), name="skills_one_live_version"
            ),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "canary")), fields=("skill",), name="skills_one_canary"
            ),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.CheckConstraint(
                condition=models.Q(("is_purged", False), ("state", "quarantined"), _connector="OR"),
                name="skills_purged_is_quarantined",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="version",
            trigger=pgtrigger.compiler.Trigger(
                name="kept_for_good",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot delete rows from % table', TG_TABLE_NAME;",
                    hash="af399e11f7f531ddaba7c0465192e543a7d2058d",
                    operation="DELETE",
                    pgid="pgtrigger_kept_for_good_90bdd",
                    table="skills_version",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="version",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_identity",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."skill_id" IS DISTINCT FROM (NEW."skill_id") OR OLD."number" IS DISTINCT FROM (NEW."number") OR OLD."digest" IS DISTINCT FROM (NEW."digest") OR OLD."file_count" IS DISTINCT FROM (NEW."file_count") OR OLD."submitted_by_id" IS DISTINCT FROM (NEW."submitted_by_id") OR OLD."trigger" IS DISTINCT FROM (NEW."trigger"))',
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="cec5b3a6d881305e732d47c566b7a2e8ce9336cf",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_identity_4c8ed",
                    table="skills_version",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="version",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_text",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (ROW(OLD.description, OLD.instructions, OLD.paths, OLD.config, OLD.is_purged) IS DISTINCT FROM ROW(NEW.description, NEW.instructions, NEW.paths, NEW.config, NEW.is_purged) AND NOT (NEW.is_purged AND NEW.description = '' AND NEW.instructions = '' AND NEW.paths = '[]' AND NEW.config = '{}'))",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="85a2de36297abfe5346ec2ce1ccddf9dc21ad467",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_text_4730f",
                    table="skills_version",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddIndex(
            model_name="use",
            index=models.Index(fields=["version", "at"], name="skills_use_by_time"),
        ),
        migrations.AddConstraint(
            model_name="use",
            constraint=models.UniqueConstraint(fields=("key", "version"), name="skills_each_use_once"),
        ),
        migrations.AddConstraint(
            model_name="suggestion",
            constraint=models.UniqueConstraint(fields=("project", "name", "digest"), name="skills_suggested_once"),
        ),
        migrations.AddConstraint(
            model_name="file",
            constraint=models.UniqueConstraint(fields=("version", "path"), name="skills_one_file_a_path"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="file",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_content",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="2070bc63eb1b0f767478923214c4512e6dfd097a",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_content_618ab",
                    table="skills_file",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="file",
            trigger=pgtrigger.compiler.Trigger(
                name="no_late_files",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n                    IF (SELECT is_purged OR file_count <= (\n                            SELECT count(*) FROM skills_file WHERE version_id = NEW.version_id\n                        ) FROM skills_version WHERE id = NEW.version_id) THEN\n                        RAISE EXCEPTION 'Cannot add a file to a stored version';\n                    END IF;\n                    RETURN NEW;\n                ",
                    hash="8cdef523dd50dd7ffc18bf477d719aef4c81e77c",
                    operation="INSERT",
                    pgid="pgtrigger_no_late_files_cd536",
                    table="skills_file",
                    when="BEFORE",
                ),
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="file",
            trigger=pgtrigger.compiler.Trigger(
                name="deleted_only_by_purge",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    func="\n                    IF NOT (SELECT is_purged FROM skills_version WHERE id = OLD.version_id) THEN\n                        RAISE EXCEPTION 'Cannot delete a file of a version that is not purged';\n                    END IF;\n                    RETURN OLD;\n                ",
                    hash="3b00c78b42c4ead2b462d9a44ced1a435f0dbd7e",
                    operation="DELETE",
                    pgid="pgtrigger_deleted_only_by_purge_558e3",
                    table="skills_file",
                    when="BEFORE",
                ),
            ),
        ),
    ]
