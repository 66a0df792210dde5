import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("notices", "0003_plain_field_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="notice",
            name="next_steps",
            field=models.JSONField(default=list),
        ),
        migrations.AlterField(
            model_name="notice",
            name="kind",
            field=models.CharField(
                choices=[
                    ("review_wanted", "Review wanted"),
                    ("published", "Published"),
                    ("canary_stopped", "Canary stopped"),
                    ("rolled_back", "Rolled back"),
                    ("safety_incident", "Safety incident"),
                    ("safety_decay", "Safety decayed"),
                    ("campaign_ended", "Campaign ended"),
                    ("live_failing", "Live version failing"),
                    ("reports_stopped", "Reports stopped"),
                    ("evaluation_stuck", "Evaluation stuck"),
                    ("canary_better", "Canary is better"),
                    ("test", "Test"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="subscription",
            name="kinds",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(
                    choices=[
                        ("review_wanted", "Review wanted"),
                        ("published", "Published"),
                        ("canary_stopped", "Canary stopped"),
                        ("rolled_back", "Rolled back"),
                        ("safety_incident", "Safety incident"),
                        ("safety_decay", "Safety decayed"),
                        ("campaign_ended", "Campaign ended"),
                        ("live_failing", "Live version failing"),
                        ("reports_stopped", "Reports stopped"),
                        ("evaluation_stuck", "Evaluation stuck"),
                        ("canary_better", "Canary is better"),
                    ],
                    max_length=20,
                ),
                blank=True,
                default=list,
                size=None,
            ),
        ),
        migrations.AlterField(
            model_name="webhook",
            name="kinds",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(
                    choices=[
                        ("review_wanted", "Review wanted"),
                        ("published", "Published"),
                        ("canary_stopped", "Canary stopped"),
                        ("rolled_back", "Rolled back"),
                        ("safety_incident", "Safety incident"),
                        ("safety_decay", "Safety decayed"),
                        ("campaign_ended", "Campaign ended"),
                        ("live_failing", "Live version failing"),
                        ("reports_stopped", "Reports stopped"),
                        ("evaluation_stuck", "Evaluation stuck"),
                        ("canary_better", "Canary is better"),
                    ],
                    max_length=20,
                ),
                blank=True,
                default=list,
                size=None,
            ),
        ),
    ]
