"""Tell a load balancer whether this server can serve."""

from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse

from memoryhub.audit.models import Head


def healthz(request: HttpRequest) -> JsonResponse:
    """Serving and rolling back need only PostgreSQL, so a broker or model that is down does not fail this."""
    try:
        Head.objects.exists()
    except DatabaseError:
        return JsonResponse({"status": "the database is not ready"}, status=503)
    return JsonResponse({"status": "ok"})
