"""Take API requests straight to their views."""

from contextlib import nullcontext
from typing import cast

from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, resolve
from rest_framework.response import Response

from memoryhub.accounts.reuse import reusing
from memoryhub.http.middleware import Handler


def answer_api(get_response: Handler) -> Handler:
    """Middleware that calls an API view itself. What comes after it is for browsers: sessions, forms and messages."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/v1/"):
            return get_response(request)
        try:
            request.resolver_match = view, arguments, keywords = resolve(request.path_info)
        except Resolver404:
            return get_response(request)
        with reusing() if request.method == "GET" else nullcontext():
            response = view(request, *arguments, **keywords)
        return response.render() if isinstance(response, Response) else cast(HttpResponse, response)

    return middleware
