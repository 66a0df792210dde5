from django.db import models


class Part(models.TextChoices):
    WORKER = "worker"
    SCHEDULER = "scheduler"
    # Its time is when the scheduler sent the newest pulse that a worker has run.
    QUEUE = "queue"


class Heartbeat(models.Model):
    part = models.CharField(max_length=16, choices=Part)
    process = models.CharField(max_length=300)
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["part", "process"], name="status_one_heartbeat_a_process")]

    def __str__(self) -> str:
        return f"{self.part} {self.process}"
