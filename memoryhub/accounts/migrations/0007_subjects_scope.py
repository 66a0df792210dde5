from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_environments"),
    ]

    operations = [
        migrations.AlterField(
            model_name="token",
            name="scope",
            field=models.CharField(
                choices=[
                    ("read", "Read: changes nothing"),
                    ("write", "Write: also submits, reports and evaluates"),
                    (
                        "subjects",
                        "Subjects: also lists, corrects, deletes and erases the memory of a subject whom it names",
                    ),
                    ("review", "Review: also votes, decides and reads holdout cases"),
                ],
                default="write",
                max_length=16,
            ),
        ),
    ]
