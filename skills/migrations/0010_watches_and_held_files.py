import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_last_use"),
        ("skills", "0009_attachments"),
        ("trajectories", "0004_plain_field_names"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="HeldFile",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("upload", models.UUIDField()),
                ("position", models.PositiveSmallIntegerField()),
                ("filename", models.CharField(max_length=255)),
                ("content", models.BinaryField()),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                ("about", models.UUIDField(primary_key=True, serialize=False)),
                ("mark", models.TextField(blank=True)),
                ("marked_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("told_until", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name_plural": "watches",
            },
        ),
        # In two steps, so that earlier uses do not all seem to have been reported at the upgrade.
        migrations.AddField(model_name="use", name="reported_at", field=models.DateTimeField(null=True)),
        migrations.AlterField(
            model_name="use",
            name="reported_at",
            field=models.DateTimeField(default=django.utils.timezone.now, null=True),
        ),
        migrations.AddIndex(
            model_name="use",
            index=models.Index(fields=["version", "reported_at"], name="skills_use_by_report"),
        ),
        migrations.AddIndex(
            model_name="use",
            index=models.Index(condition=models.Q(("success", False)), fields=["at"], name="skills_failed_uses"),
        ),
        migrations.AddField(
            model_name="heldfile",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="heldfile",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.project"
            ),
        ),
    ]
