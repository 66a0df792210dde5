from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("evals", "0002_judges"),
        ("skills", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="version",
            name="claims",
            field=models.ManyToManyField(related_name="claimed_by", to="evals.case"),
        ),
    ]
