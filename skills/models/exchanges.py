"""What the playground keeps for a day."""

from django.db import models

from memoryhub.db.records import Record
from memoryhub.evals.models import Experiment
from skills.models.versions import Version


class Exchange(Record):
    """An unsaved edit of a version, tried beside the live one. Its experiment holds the questions and answers."""

    experiment = models.OneToOneField(Experiment, on_delete=models.CASCADE, related_name="exchange")
    # It supplies the files other than SKILL.md.
    base = models.ForeignKey(Version, on_delete=models.CASCADE, related_name="+")
    baseline = models.ForeignKey(Version, null=True, on_delete=models.CASCADE, related_name="+")
    text = models.TextField()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"exchange on {self.base}"
