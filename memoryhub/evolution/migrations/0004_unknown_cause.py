from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("evolution", "0003_leases"),
    ]

    operations = [
        migrations.AlterField(
            model_name="card",
            name="lesson",
            field=models.TextField(help_text="What to do.", max_length=1000),
        ),
        migrations.AlterField(
            model_name="diagnosis",
            name="cause",
            field=models.CharField(
                choices=[
                    ("skill_missing", "No skill covers it"),
                    ("not_loaded", "The skill was not loaded"),
                    ("not_applicable", "The skill did not apply"),
                    ("not_followed", "The skill was not followed"),
                    ("skill_wrong", "The skill is wrong or incomplete"),
                    ("stale_memory", "A memory was stale"),
                    ("tool", "A tool failed"),
                    ("policy", "A policy stood in the way"),
                    ("unknown", "The cause is not known"),
                ],
                max_length=20,
            ),
        ),
    ]
