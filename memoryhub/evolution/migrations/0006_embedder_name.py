from django.db import migrations

RENAME = "UPDATE evolution_cluster SET space = '{}' WHERE space = '{}'"
OLD, NEW = "Xenova/all-MiniLM-L6-v2", "all-MiniLM-L6-v2"


class Migration(migrations.Migration):
    """The same model under a shorter name, so that new runs still join the clusters that there are."""

    dependencies = [("evolution", "0005_proposed_cases")]

    operations = [migrations.RunSQL(RENAME.format(NEW, OLD), RENAME.format(OLD, NEW))]
