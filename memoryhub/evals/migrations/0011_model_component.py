from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("evals", "0010_releases"),
    ]

    operations = [
        migrations.AddField(
            model_name="experiment",
            name="arm_models",
            field=models.JSONField(default=dict),
        ),
    ]
