"""Results that a team's own agent or another tool made."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
