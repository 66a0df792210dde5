"""What the sweeps that send notices remember between one look and the next."""

from django.db import models
from django.utils import timezone


class Watch(models.Model):
    """What was last seen of a version, skill, evaluation or canary, and how much of it people have been told."""

    about = models.UUIDField(primary_key=True)
    # A summary that changes whenever there is something new to look at.
    mark = models.TextField(blank=True)
    marked_at = models.DateTimeField(default=timezone.now)
    # The last notice accounts for all that happened up to this moment.
    told_until = models.DateTimeField(null=True)

    class Meta:
        verbose_name_plural = "watches"

    def __str__(self) -> str:
        return f"watch on {self.about}"
