from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("evals", "0007_plain_field_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="case",
            name="tags",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="experiment",
            name="is_advice",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="frozencase",
            name="tags",
            field=models.JSONField(default=list),
        ),
    ]
