from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_ci_role"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="environment",
            field=models.CharField(blank=True, max_length=64),
        ),
    ]
