"""Files of skills that wait between a preview and an import."""

from django.db import models

from memoryhub.accounts.models import Project, User
from memoryhub.db.records import Record


class HeldFile(Record):
    """An uploaded archive or SKILL.md that waits while its owner looks at the preview."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="+")
    owner = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    # Shared by the files that were uploaded together.
    upload = models.UUIDField()
    position = models.PositiveSmallIntegerField()
    filename = models.CharField(max_length=255)
    content = models.BinaryField()

    class Meta:
        ordering = ["position"]

    def __str__(self) -> str:
        return self.filename
