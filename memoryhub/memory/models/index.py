"""What recall searches."""

import uuid

from django.db import models

from memoryhub.memory.models.entries import Memory


class Passage(models.Model):
    """An entry's text in searchable form. Ids rise, so they order the turns of a thread that share a time."""

    memory = models.OneToOneField(Memory, on_delete=models.CASCADE, related_name="passage")
    # New with each text, so that a vector of an earlier text finds no row to go into.
    stamp = models.UUIDField(default=uuid.uuid4)
    # Separated by spaces.
    terms = models.TextField()
    # The terms of “Ann” in “Ann: I moved to Oslo”.
    speaker = models.TextField(blank=True)
    is_question = models.BooleanField()
    tells_when = models.BooleanField()
    # A signed byte for each dimension, and the name of the model that made them.
    vector = models.BinaryField(default=bytes)
    embedder = models.TextField(blank=True, db_index=True)

    def __str__(self) -> str:
        return f"passage {self.id}"
