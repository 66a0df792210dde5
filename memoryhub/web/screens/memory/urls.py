from django.urls import URLPattern, URLResolver, include, path, re_path

from memoryhub.memory import browsing
from memoryhub.memory.curation import pending_review
from memoryhub.web.screens.memory import adding, entries, erasure, overview, own, recall, subjects

COPY = r"^export\.(?P<copy_format>json|md)$"
LISTS = {
    "memories": (
        "entries/",
        browsing.visible_entries,
        "Agents write entries through the API. You can also import them.",
    ),
    "pending-memories": (
        "pending/",
        pending_review.pending,
        "A write waits here when it came from outside, would reach every subject, or looks like prompt injection.",
    ),
    "flagged-memories": (
        "flagged/",
        pending_review.flagged,
        "An entry waits here when an agent or a person reports it as stale, unreliable or in the wrong scope.",
    ),
}

subject_patterns = [
    path("", subjects.profile, name="subject"),
    path("entries/", subjects.entries, name="subject-entries"),
    path("new/", adding.write, name="subject-entry"),
    path("recall/", recall.preview, name="subject-recall"),
    path("handover/", recall.handover, name="subject-handover"),
    path("rights/", subjects.rights, name="subject-rights"),
    re_path(COPY, subjects.export, name="export-subject"),
]

memory_patterns: list[URLPattern | URLResolver] = [
    path("", overview.subjects, name="subjects"),
    *(
        path(address, overview.entries, {"listing": listing, "when_empty": when_empty}, name=name)
        for name, (address, listing, when_empty) in LISTS.items()
    ),
    path("subjects/<uuid:subject>/", include(subject_patterns)),
    path("entries/new/", adding.write, name="new-memory"),
    path("entries/import/", adding.upload, name="import-memories"),
    path("entries/change/", entries.change_many, name="change-memories"),
    path("entries/<uuid:entry>/", entries.detail, name="memory"),
    path("entries/<uuid:entry>/edit/", entries.edit, name="edit-memory"),
    path("entries/<uuid:entry>/amend/", entries.restore_or_flag, name="amend-memory"),
    path("conflicts/", overview.open_conflicts, name="conflicts"),
    path("conflicts/<uuid:conflict_id>/", entries.resolve, name="conflict"),
    path("conflicts/<uuid:conflict_id>/undo/", entries.undo, name="undo-guess"),
    path("experience/", recall.experience, name="experience"),
    path("health/", overview.charts, name="memory-health"),
    path("erasure/", erasure.find, name="erasure"),
    re_path(r"^erasure/of/(?P<subject_hash>[0-9a-f]{64})/$", erasure.preview, name="erase"),
    path("erasure/<uuid:receipt>/", erasure.receipt, name="receipt"),
]

project_patterns: list[URLPattern | URLResolver] = [
    path("memory/", include(memory_patterns)),
    path("runs/<uuid:run_id>/extract/", adding.extract, name="extract"),
    path("settings/memory/", overview.settings, name="memory-rules"),
]

own_patterns = [
    path("", own.index, name="own-memory"),
    path("<uuid:entry>/", own.correct, name="own-entry"),
    re_path(COPY, own.export, name="own-export"),
]
