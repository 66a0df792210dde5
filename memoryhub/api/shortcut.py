"""Answer a plain, permitted `resolve` from one query, before the middleware for browsers and before DRF.

It asks the same rules as the view does. Whatever it cannot answer goes on to the view, which alone words refusals.
"""

import re
from contextlib import suppress

from django.http import HttpRequest, HttpResponse
from django.urls import ResolverMatch
from rest_framework.renderers import JSONRenderer

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project, Role, Scope, Token
from memoryhub.accounts.rate_limits import limit_token
from memoryhub.accounts.tokens import digest_of, note_use
from memoryhub.api.representations import ServedSerializer
from memoryhub.audit.models import Channel
from memoryhub.db.prepared import Blank, Prepared
from memoryhub.http.middleware import Handler
from memoryhub.lib.errors import Refusal
from skills.models import Version
from skills.serving import resolving

_ADDRESS = re.compile(r"/api/v1/projects/([-\w]+)/skills/([-\w]+)/resolve/", re.ASCII)
_REPLY = tuple(ServedSerializer().fields)

_MEMBER = "skill__project__memberships"
_TOKEN = f"{_MEMBER}__user__tokens"
# In the model's order, which `from_db` expects.
_TOKEN_FIELDS = [
    field.attname
    for field in Token._meta.concrete_fields
    if field.name in ("id", "project", "scope", "environment", "expires_at", "revoked_at", "last_used_at")
]
_offers_to_a_token = Prepared(
    Version.objects.filter(
        resolving.ON_OFFER,
        skill__is_retired=False,
        skill__name=Blank("name"),
        skill__project__slug=Blank("slug"),
        **{f"{_TOKEN}__digest": Blank("digest"), f"{_TOKEN}__is_link": False, f"{_MEMBER}__user__is_active": True},
    )
    .order_by()
    .values_list(
        "skill__project_id",
        f"{_MEMBER}__role",
        *(f"{_TOKEN}__{name}" for name in _TOKEN_FIELDS),
        *resolving.OFFER_COLUMNS,
    )
)


def resolve_at_once(get_response: Handler) -> Handler:
    """Middleware that answers a plain `resolve` request from one query, and passes all others on."""
    route = ResolverMatch(get_response, (), {}, url_name="api-skills-resolve")

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method == "GET" and (address := _ADDRESS.fullmatch(request.path_info)):
            with suppress(Refusal):
                if served := _resolve(request, *address.groups()):
                    request.resolver_match = route
                    body = JSONRenderer().render({name: getattr(served, name) for name in _REPLY})
                    return HttpResponse(body, JSONRenderer.media_type, headers={"Content-Length": len(body)})
        return get_response(request)

    return middleware


def _resolve(request: HttpRequest, slug: str, name: str) -> resolving.Served | None:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme != "Bearer" or "version" in request.GET:
        return None
    request.get_host()  # It raises for a host that is not ours.
    if not (rows := list(_offers_to_a_token(digest=digest_of(secret), slug=slug, name=name))):
        return None
    project_id, role, *fields = rows[0]
    token = Token.from_db(None, _TOKEN_FIELDS, fields[: len(_TOKEN_FIELDS)])
    if token.status != "active" or not token.works_in(project_id):
        return None
    project = Project.from_db(None, ["id"], [project_id])
    actor = Actor(project, Channel.API, None, Role(role), Scope(token.scope), environment=token.environment)
    offers = [resolving.Offer._make(row[-len(resolving.OFFER_COLUMNS) :]) for row in rows]
    if served := next(resolving.choose(offers, actor=actor, subject=request.GET.get("subject", "").strip()), None):
        limit_token(token.id, resolving=True)
        note_use(token)
    return served
