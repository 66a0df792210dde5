import pgtrigger.compiler
import pgtrigger.migrations
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("skills", "0017_model_component"),
    ]

    operations = [
        pgtrigger.migrations.RemoveTrigger(
            model_name="version",
            name="fixed_text",
        ),
        migrations.AddField(
            model_name="version",
            name="variables",
            field=models.JSONField(default=dict),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="version",
            trigger=pgtrigger.compiler.Trigger(
                name="fixed_text",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (ROW(OLD.description, OLD.instructions, OLD.paths, OLD.config, OLD.variables, OLD.is_purged) IS DISTINCT FROM ROW(NEW.description, NEW.instructions, NEW.paths, NEW.config, NEW.variables, NEW.is_purged) AND NOT (NEW.is_purged AND NEW.description = '' AND NEW.instructions = '' AND NEW.paths = '[]' AND NEW.config = '{}' AND NEW.variables = '{}'))",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="83fb13a6367747ed621f4927c8b1a8e426035cef",
                    operation="UPDATE",
                    pgid="pgtrigger_fixed_text_4730f",
                    table="skills_version",
                    when="BEFORE",
                ),
            ),
        ),
    ]
