"""A project's live components, and suggestions for its guardrails."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
