from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("evals", "0009_proposed_cases"),
    ]

    operations = [
        migrations.AddField(
            model_name="frozencomponent",
            name="is_tested_together",
            field=models.BooleanField(default=False),
        ),
    ]
