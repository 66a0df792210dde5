"""The people whom agents serve."""

from uuid import UUID

from django.utils.crypto import salted_hmac


def subject_hash(project_id: UUID, subject: str) -> str:
    """Stands for a subject wherever its id, which may be an email address, must not be stored."""
    return salted_hmac(f"subject of {project_id}", subject, algorithm="sha256").hexdigest() if subject else ""


def contact_hash(project_id: UUID, contact: str) -> str:
    """Stands for an email address or a phone number, as `text.contacts` spells it."""
    return salted_hmac(f"contact of {project_id}", contact, algorithm="sha256").hexdigest()
