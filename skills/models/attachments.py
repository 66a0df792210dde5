from django.db import models

from memoryhub.runs.models import Run
from skills.models.traffic import Use
from skills.models.versions import Skill


class Attachment(models.Model):
    """Someone's word that a run used a skill, where its log does not say so."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="attachments")
    skill = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="attachments")
    # The use that it added, if the version is known.
    use = models.OneToOneField(Use, null=True, on_delete=models.SET_NULL, related_name="attachment")
    # Shared by the runs that were attached together, so that one step can be undone.
    batch = models.UUIDField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "skill"], name="skills_each_attachment_once")]

    def __str__(self) -> str:
        return f"attachment to {self.skill}"
