from django.db import models

from memoryhub.accounts.models import Token


class StoredReply(models.Model):
    """The reply to a POST that carried an `Idempotency-Key`."""

    token = models.ForeignKey(Token, on_delete=models.CASCADE, related_name="+")
    key_digest = models.CharField(max_length=64)
    request_digest = models.CharField(max_length=64)
    status = models.PositiveSmallIntegerField(default=0)
    # Sealed, because a reply can hold a new token's secret.
    sealed_body = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["token", "key_digest"], name="api_one_reply_a_key")]

    def __str__(self) -> str:
        return self.key_digest
