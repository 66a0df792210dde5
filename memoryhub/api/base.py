"""What every resource shares: the token, the actor, and `Idempotency-Key`."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any, TypeVar, cast
from urllib.parse import quote

import msgspec
from django.db.models import QuerySet
from django.http import HttpResponse
from django.utils.functional import SimpleLazyObject
from django_filters import FilterSet
from django_filters.utils import translate_validation
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Token
from memoryhub.accounts.tokens import act_with
from memoryhub.api import idempotency
from memoryhub.lib import limits
from memoryhub.lib.errors import TooLarge, located
from memoryhub.lib.redaction.redactor import ignored_names
from reviews.blinding import Reader
from skills.gating.arms import Production
from skills.models import Skill
from skills.versions import browsing

T = TypeVar("T")


class Resource(GenericViewSet):
    """The base of every API view: it finds the actor, honours `Idempotency-Key`, reads bodies and writes replies.

    Path parameters are read from `self.kwargs`, so handlers take only the request. The OpenAPI document describes an
    action by its docstring, or else by its class's, so write both for users.
    """

    actor: Actor
    lookup_field, lookup_value_converter = "id", "uuid"
    # Actions that call out, or take a transaction for each of many things. Repeating one does no harm.
    slow_actions: tuple[str, ...] = ()
    # Actions that ignore the key, and are harmless to repeat. A stored reply could show what has since been deleted.
    repeatable_actions: tuple[str, ...] = ()
    # Actions that reply with ids and counts only, so that an erasure can leave their stored replies alone.
    textless_actions: tuple[str, ...] = ()

    # The fields of the body that were not read. Refusing them would break programs that send a field too many.
    ignored: list[str] = []

    @property
    def token(self) -> Token:
        return cast(Token, self.request.auth)

    @cached_property
    def skill(self) -> Skill:
        return browsing.find_skill(self.kwargs["name"], actor=self.actor)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if "project" in kwargs:
            self.actor = act_with(self.token, kwargs["project"])
        method = str(request.method).lower()
        if method in self.action_map:
            handle = partial(getattr(self, method), request)
            takes_key = method == "post" and self.action not in self.repeatable_actions
            if takes_key and idempotency.HEADER in request.headers:
                once = idempotency.once_without_a_transaction if self.action in self.slow_actions else idempotency.once
                quotes = (
                    self.actor.project if "project" in kwargs and self.action not in self.textless_actions else None
                )
                handle = partial(once, request, self.token, quotes, handle)
            setattr(self, method, lambda *args, **kwargs: handle())

    def finalize_response(self, request: Request, response: Response, *args: Any, **kwargs: Any) -> Response:
        if self.ignored:
            # Each is cut short, since proxies refuse a long header, and escaping makes Chinese nine times as long.
            names = (
                quote(name.encode(errors="replace")[:48].decode(errors="ignore"), safe="[]") for name in self.ignored
            )
            response["Ignored-Fields"] = ", ".join(names)
        return super().finalize_response(request, response, *args, **kwargs)

    def ignore(self, names: Iterable[str]) -> list[str]:
        """Add these fields to the reply's `Ignored-Fields` header, and return all that it names."""
        self.ignored = ignored_names([*self.ignored, *names])
        return self.ignored

    def get_serializer_context(self) -> dict[str, Any]:
        # Lazy, so that they are read after whatever the request changed, and only if needed.
        return {
            "actor": SimpleLazyObject(lambda: self.actor),
            "reader": SimpleLazyObject(lambda: Reader(self.actor)),
            "production": SimpleLazyObject(lambda: Production(self.actor.project)),
        }

    def body(self, serializer_class: type[serializers.BaseSerializer], **options: Any) -> dict[str, Any]:
        """The request's body, validated. Fields that the serializer does not read are noted as ignored."""
        serializer = serializer_class(data=self.request.data, **options)
        serializer.is_valid(raise_exception=True)
        self.ignore(_unread(serializer, self.request.data))
        return dict(serializer.validated_data)

    def query(self, serializer_class: type[serializers.BaseSerializer]) -> dict[str, Any]:
        return dict(_shared(serializer_class).run_validation(self.request.query_params))

    def filtered(self, filter_class: type[FilterSet], queryset: QuerySet, **options: Any) -> QuerySet:
        filters = filter_class(self.request.query_params, queryset, **options)
        if not filters.is_valid():
            raise translate_validation(filters.errors)
        return cast(QuerySet, filters.qs)

    def reply(self, value: Any, using: type[serializers.BaseSerializer] | None = None, status: int = 200) -> Response:
        serializer_class = using or self.get_serializer_class()
        return Response(serializer_class(value, context=self.get_serializer_context()).data, status=status)

    def page(
        self,
        values: Iterable[Any],
        using: type[serializers.BaseSerializer] | None = None,
        each: Callable[[Any], Any] = lambda value: value,
    ) -> Response:
        """Reply with one page of the values, each passed through `each` and then the serializer."""
        serializer_class = using or self.get_serializer_class()
        page = [each(value) for value in self.paginate_queryset(cast(Any, values)) or ()]
        return self.get_paginated_response(
            serializer_class(page, many=True, context=self.get_serializer_context()).data
        )


class ReasonSerializer(serializers.Serializer):
    reason = serializers.CharField(default="", allow_blank=True, max_length=limits.REMARK_CHARACTERS)


class ExportSerializer(serializers.Serializer):
    format = serializers.ChoiceField(["jsonl", "csv"], default="jsonl")


def plain_reply(value: object) -> HttpResponse:
    """A reply that passes through no serializer, which would take longer than all the rest of serving a skill."""
    return HttpResponse(msgspec.json.encode(value), "application/json")


def within_batch_limit(items: list[Any]) -> list[Any]:
    if len(items) > limits.BATCH_ITEMS:
        raise TooLarge(f"A batch can hold {limits.BATCH_ITEMS:,} items at most. Send several.")
    return items


def parse_batch(items: list[Any], parse: Callable[[Any], T], noun: str) -> Iterator[T]:
    """Parse each item of a batch. A refusal says which it was, as in "Case 3"."""
    for number, raw in enumerate(within_batch_limit(items), start=1):
        with located(f"{noun} {number}"):
            parsed = parse(raw)
        yield parsed


# One serializer of a class for all requests, since making its fields takes longer than checking a query.
_shared: Callable[..., serializers.BaseSerializer] = cache(operator.call)


def _unread(field: object, data: object) -> Iterator[str]:
    if isinstance(field, serializers.Serializer) and isinstance(data, Mapping):
        for name, value in data.items():
            if name in field.fields and not field.fields[name].read_only:
                yield from _unread(field.fields[name], value)
            else:
                yield name
    elif isinstance(field, serializers.ListSerializer | serializers.ListField) and isinstance(data, list):
        for item in data:
            yield from _unread(field.child, item)
