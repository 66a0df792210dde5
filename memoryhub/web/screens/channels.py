"""Links through which standard clients install skills."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
