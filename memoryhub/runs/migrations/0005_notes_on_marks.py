from datetime import timedelta
from typing import Any

from django.db import migrations, models


def find_undated(apps: Any, schema_editor: Any) -> None:
    """A run that gave no time got that of its row. Whether it came in a file is not known, so it may have."""
    made = models.F("created_at")
    runs = apps.get_model("trajectories", "Run").objects
    runs.filter(started_at__lte=made, started_at__gte=made - timedelta(seconds=5)).update(is_dated=False)


class Migration(migrations.Migration):
    dependencies = [
        ("trajectories", "0004_plain_field_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="is_dated",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="run",
            name="note",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="run",
            name="revised_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.RunPython(find_undated, migrations.RunPython.noop),
    ]
