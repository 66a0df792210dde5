import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("trajectories", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="rules",
            name="held_aside_percent",
            field=models.PositiveSmallIntegerField(
                default=20,
                help_text="Of tasks. Only reviewers can read their runs, and no proposer, so they can become holdout cases.",
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(90)],
                verbose_name="share to hold aside (%)",
            ),
        ),
        migrations.AddField(
            model_name="trajectory",
            name="is_held_aside",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="trajectory",
            name="opening",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="trajectory",
            name="task_hash",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddIndex(
            model_name="trajectory",
            index=models.Index(fields=["project", "task_hash"], name="trajectories_by_task"),
        ),
    ]
