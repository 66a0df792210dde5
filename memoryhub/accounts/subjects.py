"""The people whom agents serve."""

from uuid import UUID

from django.utils.crypto import salted_hmac


def subject_hash(project_id: UUID, subject: str) -> str:
    """Stands for a subject wherever its id, which may be an email address, must not be stored."""
    return salted_hmac(f"subject of {project_id}", subject, algorithm="sha256").hexdigest() if subject else ""
