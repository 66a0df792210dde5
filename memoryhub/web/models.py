from django.db import models

from memoryhub.accounts.models import User
from memoryhub.records import Record


class HeldUpload(Record):
    """A file of cases that waits while its owner looks at the preview."""

    owner = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    filename = models.CharField(max_length=255)
    content = models.BinaryField()

    def __str__(self) -> str:
        return self.filename
