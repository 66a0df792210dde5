from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_last_use"),
        ("llm", "0002_plain_field_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="is_chosen",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddConstraint(
            model_name="endpoint",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_chosen", True)), fields=("project",), name="llm_one_default"
            ),
        ),
    ]
