"""Pieces that forms on several screens share."""

from typing import Any, cast

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet
from django.forms.renderers import TemplatesSetting

from memoryhub.accounts.models import Project
from memoryhub.lib import limits
from memoryhub.llm.endpoints import project_endpoints
from skills.models import Version


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class TextArea(forms.CharField):
    """A field of several lines. It turns CRLF, which browsers send whatever was typed, into LF."""

    def __init__(self, *, rows: int, code: bool = False, **options: Any) -> None:
        attrs = {"rows": rows} | ({"class": "code", "spellcheck": "false"} if code else {})
        super().__init__(widget=forms.Textarea(attrs), **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class ManyFiles(forms.FileField):
    widget = ManyFilesInput

    def clean(self, data: Any, initial: Any = None) -> list[UploadedFile]:
        clean_one = super().clean
        return [clean_one(upload) for upload in data or [None]]


class VersionsField(forms.ModelMultipleChoiceField):
    """Tick boxes for versions. `set_choices` says which."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Version.objects.none(), widget=forms.CheckboxSelectMultiple, **options)

    def label_from_instance(self, version: Any) -> str:
        part_of = f", in {version.release}" if version.release else ""
        return f"{version} ({version.state}{part_of}, by {version.submitted_by})"


def remark(*, required: bool, **options: Any) -> TextArea:
    """A form field for a reason, note or comment."""
    return TextArea(rows=2, max_length=limits.REMARK_CHARACTERS, required=required, **options)


def set_choices(field: forms.Field, choices: QuerySet | list[tuple[Any, Any]]) -> None:
    """Give a field the choices that depend on the request: rows, or values with their labels."""
    if isinstance(choices, QuerySet):
        cast(forms.ModelChoiceField, field).queryset = choices
    else:
        cast(forms.ChoiceField, field).choices = choices


def solver_choices(project: Project) -> list[tuple[str, str]]:
    """The choices of endpoint on which trials can be executed: models, and the team's own agents."""
    return [
        (each.name, f"{each} ({each.model}{'' if each.calls_tools else ', calls no tools'})")
        for each in project_endpoints(project, runners=True)
    ]


class ReasonForm(forms.Form):
    reason = remark(required=True, help_text="Kept in the audit log.")


class OptionalReasonForm(forms.Form):
    reason = remark(required=False, help_text="Optional. Kept in the audit log.")


class SearchForm(forms.Form):
    q = forms.CharField(label="Search", required=False)
