from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("skills", "0018_variables"),
    ]

    operations = [
        migrations.AddField(
            model_name="suggestion",
            name="group",
            field=models.UUIDField(null=True),
        ),
    ]
