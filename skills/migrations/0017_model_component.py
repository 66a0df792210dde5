from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("skills", "0016_environments"),
    ]

    operations = [
        migrations.AlterField(
            model_name="skill",
            name="kind",
            field=models.CharField(
                choices=[
                    ("skill", "Skill"),
                    ("subagent", "Subagent"),
                    ("knowledge", "Knowledge"),
                    ("system_prompt", "System prompt"),
                    ("tool_guidance", "Tool guidance"),
                    ("memory_notes", "Memory notes"),
                    ("script", "Script"),
                    ("plugin", "Plugin"),
                    ("guardrails", "Guardrails"),
                    ("rule_bank", "Rule bank"),
                    ("safety_memory", "Safety memory"),
                    ("tool_policy", "Tool policy"),
                    ("working_state", "Working state"),
                    ("memory_architecture", "Memory architecture"),
                    ("learning_skill", "Learning skill"),
                    ("model", "Model"),
                ],
                default="skill",
                max_length=32,
            ),
        ),
        migrations.AlterField(
            model_name="suggestion",
            name="kind",
            field=models.CharField(
                choices=[
                    ("skill", "Skill"),
                    ("subagent", "Subagent"),
                    ("knowledge", "Knowledge"),
                    ("system_prompt", "System prompt"),
                    ("tool_guidance", "Tool guidance"),
                    ("memory_notes", "Memory notes"),
                    ("script", "Script"),
                    ("plugin", "Plugin"),
                    ("guardrails", "Guardrails"),
                    ("rule_bank", "Rule bank"),
                    ("safety_memory", "Safety memory"),
                    ("tool_policy", "Tool policy"),
                    ("working_state", "Working state"),
                    ("memory_architecture", "Memory architecture"),
                    ("learning_skill", "Learning skill"),
                    ("model", "Model"),
                ],
                max_length=32,
            ),
        ),
    ]
