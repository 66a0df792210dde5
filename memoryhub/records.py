"""The base of most tables."""

import uuid
from datetime import timedelta
from typing import Self

from django.db import models
from django.db.models.functions import Now
from django.utils import timezone


class Record(models.Model):
    """Ids are random because the audit chain keeps them for good, and so that they reveal no order."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True


class JobQuerySet(models.QuerySet):
    def unleased(self) -> Self:
        return self.filter(models.Q(leased_until=None) | models.Q(leased_until__lt=Now()))

    def lease(self, duration: timedelta) -> bool:
        """Whether the caller got it. One statement, so that of two workers only one does."""
        return bool(self.unleased().update(leased_until=Now() + duration))


class Job(Record):
    """Work that one worker does at a time. Its lease runs out, so a worker that dies holds nothing for long."""

    leased_until = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        abstract = True
