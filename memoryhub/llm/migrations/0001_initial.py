import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import memoryhub.llm.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "name",
                    models.CharField(
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A\\w[\\w .:@+-]*\\Z", "Use letters, digits, spaces and . : @ + - only."
                            )
                        ],
                    ),
                ),
                ("is_builtin", models.BooleanField(default=False, editable=False)),
                (
                    "is_runner",
                    models.BooleanField(
                        default=False, help_text="Your own agent, run by `mhub runner`. It has no address."
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="Without /chat/completions.",
                        max_length=500,
                        validators=[memoryhub.llm.models.validate_base_url],
                        verbose_name="base URL",
                    ),
                ),
                ("model", models.CharField(max_length=200)),
                ("sealed_key", models.TextField(blank=True, editable=False)),
                (
                    "temperature",
                    models.FloatField(
                        blank=True,
                        help_text="Leave empty for the provider's default.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2),
                        ],
                    ),
                ),
                (
                    "max_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The longest reply. One that is cut off is left unscored.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="token limit",
                    ),
                ),
                (
                    "extra_body",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="A JSON object that is merged into every request.",
                        validators=[memoryhub.llm.models.validate_extra_body],
                        verbose_name="extra body fields",
                    ),
                ),
                (
                    "calls_tools",
                    models.BooleanField(
                        default=True,
                        help_text="Without this, a skill's other files are not offered to the model.",
                        verbose_name="can call tools",
                    ),
                ),
                (
                    "concurrency",
                    models.PositiveSmallIntegerField(
                        default=4,
                        help_text="Requests at once, across all evaluations.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(128),
                        ],
                    ),
                ),
                (
                    "timeout",
                    models.FloatField(
                        default=120,
                        help_text="Seconds for one reply.",
                        validators=[
                            django.core.validators.MinValueValidator(0.1),
                            django.core.validators.MaxValueValidator(3600),
                        ],
                    ),
                ),
                (
                    "input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="For a million tokens, in your own currency.",
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="input price",
                    ),
                ),
                (
                    "output_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        help_text="For a million tokens, in your own currency.",
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="output price",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="endpoints", to="accounts.project"
                    ),
                ),
            ],
            options={
                "ordering": ["-is_builtin", "name"],
                "constraints": [models.UniqueConstraint(fields=("project", "name"), name="llm_one_endpoint_a_name")],
            },
        ),
    ]
