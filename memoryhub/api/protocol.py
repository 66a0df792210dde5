"""How requests and replies look on the wire. The settings plug these into DRF."""

from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import Http404
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.pagination import PageNumberPagination
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.throttling import BaseThrottle

from memoryhub.accounts.models import Token, User
from memoryhub.accounts.rate_limits import limit_token
from memoryhub.accounts.tokens import find_token
from memoryhub.http.middleware import headers_for
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, NotFound, Refusal, TooLarge
from memoryhub.lib.files.decoding import decode, storable
from memoryhub.lib.files.structured import load_json


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if (token := find_token(secret.strip())) is None:
            raise exceptions.AuthenticationFailed("The token is unknown, revoked or expired.")
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class TokenThrottle(BaseThrottle):
    # Whatever else a token has been doing, it can take a bad version out of service.
    NEVER_LIMITED = frozenset({"rollback", "quarantine", "stop", "retire", "emergency"})
    SERVING = frozenset({"resolve", "resolve_all"})

    def allow_request(self, request: Request, view: object) -> bool:
        action = getattr(view, "action", None)
        if isinstance(request.auth, Token) and action not in self.NEVER_LIMITED:
            limit_token(request.auth.id, resolving=action in self.SERVING and request.method == "GET")
        return True


class StorableJSONParser(BaseParser):
    """JSON that is bounded in depth, and that PostgreSQL can hold."""

    media_type = "application/json"

    def parse(self, stream: IO[bytes], media_type: str | None = None, parser_context: Any = None) -> Any:
        return load_json(decode(stream.read()))


class IgnoreAccept(DefaultContentNegotiation):
    """Ignores the `Accept` header. Each route has one format, so asking for a zip or a CSV is no reason for a 406."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


class Pagination(PageNumberPagination):
    page_size_query_param = "page_size"
    max_page_size = limits.BATCH_ITEMS


def handle_error(error: Exception, context: Mapping[str, Any]) -> Response | None:
    """Turn a refusal, or an error of Django's or DRF's, into the API's error reply. None for any other."""
    match error:
        case exceptions.ValidationError():
            error = Invalid(" ".join(_complaints(error.detail)))
        case Http404():
            error = NotFound("There is no such thing in this project.")
        case RequestDataTooBig() | TooManyFieldsSent() | TooManyFilesSent():
            error = TooLarge(f"A request can carry {limits.BATCH_ITEMS:,} files or fields at most.")
        case exceptions.APIException():
            challenge = {"WWW-Authenticate": "Bearer"} if error.status_code == 401 else {}
            return _error(error.default_code, str(error.detail), error.status_code, challenge)
    return _error(error.code, error.message, error.status, headers_for(error)) if isinstance(error, Refusal) else None


def _error(code: str, message: str, status: int, headers: dict[str, str]) -> Response:
    return Response({"error": {"code": code, "message": storable(message)}}, status=status, headers=headers)


def _complaints(detail: Any, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            yield from _complaints(inner, field if name == "non_field_errors" else f"{field}.{name}".lstrip("."))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _complaints(inner, field)
    else:
        yield f"{field}: {detail}" if field else str(detail)
