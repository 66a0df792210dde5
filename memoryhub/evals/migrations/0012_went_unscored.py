from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("evals", "0011_model_component")]

    operations = [
        migrations.AddField(model_name="case", name="went_unscored", field=models.BooleanField(default=False)),
    ]
