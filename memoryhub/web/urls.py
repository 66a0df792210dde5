from django.contrib.auth.views import LogoutView
from django.urls import URLPattern, URLResolver, include, path, re_path

from memoryhub.web.screens import metrics, overview, runs
from memoryhub.web.screens.accounts import invitations, members, own_account, sign_in
from memoryhub.web.screens.learning import urls as learning
from memoryhub.web.screens.memory import urls as memory
from memoryhub.web.screens.reviewing import (
    canaries,
    compare,
    decide,
    evaluations,
    imported_results,
    judges,
    queue,
    releases,
    steps,
)
from memoryhub.web.screens.settings import audit, endpoints, install_links, notices, project, status
from memoryhub.web.screens.skills import (
    authoring,
    browsing,
    case_import,
    cases,
    environments,
    files,
    harness,
    managing,
    playground,
    proposed_cases,
    safety_reruns,
)

EXPORT = r"^export\.(?P<file_format>csv|jsonl)$"

version_patterns = [
    path("", decide.detail, name="version"),
    path("changes/", decide.changes, name="changes"),
    path("cases/", decide.cases, name="version-cases"),
    path("evidence/", decide.evidence, name="evidence"),
    path("history/", decide.history, name="history"),
    path("accept-finding/", decide.accept_finding, name="accept-finding"),
    path("comment/", decide.comment, name="comment"),
    path("files/", files.view, name="files"),
    path("files/<path:path>", files.view, name="file"),
    path("download/", files.archive, name="download"),
    path("report/", files.report, name="report"),
    path("edit/", authoring.edit, name="edit"),
    path("edit/<path:path>", authoring.edit, name="edit-file"),
    path("resubmit/", authoring.resubmit, name="resubmit"),
    path("compare/", compare.start, name="compare"),
    path("compare/<int:position>/", compare.pair, name="pair"),
    path("compare/lock/", compare.lock, name="lock"),
    path("look-early/", compare.look_early, name="look-early"),
    path("evaluate/", steps.evaluate, name="evaluate"),
    path("trial/", steps.dry_run, name="trial"),
    path("approve/", steps.approve, name="approve"),
    path("publish/", steps.publish, name="publish"),
    path("canary/", canaries.detail, name="canary"),
    path("canary/share/", canaries.set_share, name="canary-share"),
    *(
        path(f"{action.replace('_', '-')}/", steps.step_with_reason, {"action": action}, name=action.value)
        for action in steps.REASONED_STEPS
    ),
]

case_patterns = [
    path("", cases.index, name="cases"),
    path("new/", cases.edit, name="new-case"),
    path("<uuid:case_id>/", cases.edit, name="case"),
    path("delete/", cases.delete, name="delete-cases"),
    path("write/", proposed_cases.write, name="write-cases"),
    path("write/progress/", proposed_cases.progress, name="writing-progress"),
    path("write/stop/", proposed_cases.stop, name="stop-writing"),
    path("write/resume/", proposed_cases.resume, name="resume-writing"),
    path("proposed/", proposed_cases.index, name="proposed-cases"),
    path("starters/", cases.add_starters, name="starters"),
    path("import/", case_import.choose, name="import"),
    path("import/<uuid:upload_id>/", case_import.preview, name="import-preview"),
    re_path(EXPORT, cases.export, name="export-cases"),
]

skill_patterns: list[URLPattern | URLResolver] = [
    path("", browsing.detail, name="skill"),
    path("versions/", browsing.versions, name="versions"),
    path("timeline/", browsing.timeline, name="timeline"),
    path("rollback/", browsing.roll_back, name="rollback"),
    *managing.skill_patterns,
    *playground.skill_patterns,
    path("diff/", files.diff, name="diff"),
    path("cases/", include(case_patterns)),
    path("versions/<int:version>/", include(version_patterns)),
]

evaluation_patterns = [
    path("", evaluations.detail, name="evaluation"),
    path("progress/", evaluations.progress, name="progress"),
    path("cases/<uuid:case_id>/", evaluations.case, name="result"),
    path("cancel/", evaluations.cancel, name="cancel"),
    path("resume/", evaluations.resume, name="resume"),
]

run_patterns = [
    path("", runs.index, name="runs"),
    path("upload/", runs.upload, name="upload-runs"),
    path("imports/<uuid:import_id>/", runs.show_import, name="import-of-runs"),
    path("export/", runs.export, name="export-runs"),
    path("attach/", runs.attach, name="attach-runs"),
    path("detach/", runs.detach, name="detach-runs"),
    path("mark/", runs.mark_next, name="mark-runs"),
    path("<uuid:run_id>/", runs.detail, name="run"),
    path("<uuid:run_id>/delete/", runs.delete, name="delete-run"),
    path("<uuid:run_id>/skip/", runs.mark_next, name="skip-run"),
    path("<uuid:run_id>/steps/<int:step>/case/", runs.make_case, name="run-case"),
]

audit_patterns = [
    path("", audit.index, name="audit"),
    path("live/", audit.live, name="live-at"),
    path("live/rollback/", audit.roll_back, name="rollback-harness"),
    path("verify/", audit.verify, name="verify"),
    path("checkpoint/", audit.checkpoint, name="checkpoint"),
    re_path(EXPORT, audit.export, name="export-audit"),
]

settings_patterns = [
    path("", project.general, name="settings"),
    path("policy/", project.policy, name="policy"),
    path("runs/", runs.settings, name="run-rules"),
    path("new-project/", project.create, name="new-project"),
    path("time-zone/", project.time_zone, name="time-zone"),
    path("delete/", project.delete, name="delete-project"),
    path("members/", members.index, name="members"),
    path("members/add/", members.add, name="add-member"),
    path("members/<str:username>/role/", members.change_role, name="change-role"),
    path("members/<str:username>/remove/", members.remove, name="remove-member"),
    *invitations.urlpatterns,
    path("status/", status.index, name="status"),
    path("tokens/", members.token_index, name="tokens"),
    path("tokens/new/", members.issue_token, name="new-token"),
    path("tokens/<uuid:token_id>/revoke/", members.revoke_token, name="revoke-token"),
    path("endpoints/", endpoints.index, name="endpoints"),
    path("endpoints/add/", endpoints.edit, name="add-endpoint"),
    path("endpoints/<str:name>/edit/", endpoints.edit, name="edit-endpoint"),
    path("endpoints/<str:name>/test/", endpoints.test, name="test-endpoint"),
    path("endpoints/<str:name>/remove/", endpoints.remove, name="remove-endpoint"),
]

project_patterns: list[URLPattern | URLResolver] = [
    path("", overview.index, name="overview"),
    path("search/", overview.find, name="search"),
    path("queue/", queue.index, name="queue"),
    path("skills/", browsing.index, name="skills"),
    path("skills/<str:skill>/", include(skill_patterns)),
    # Not under skills/, where they would shadow a skill of the same name.
    path("upload/", authoring.upload, name="upload"),
    path("write/", authoring.write, name="write"),
    path("adopt/", authoring.adopt, name="adopt"),
    path("evaluations/", evaluations.index, name="evaluations"),
    path("evaluations/<uuid:evaluation>/", include(evaluation_patterns)),
    path("runs/", include(run_patterns)),
    path("audit/", include(audit_patterns)),
    *learning.project_patterns,
    *memory.project_patterns,
    *install_links.urlpatterns,
    *safety_reruns.urlpatterns,
    *harness.urlpatterns,
    *environments.urlpatterns,
    *imported_results.urlpatterns,
    *judges.urlpatterns,
    *releases.urlpatterns,
    *metrics.urlpatterns,
    *notices.urlpatterns,
    path("settings/", include(settings_patterns)),
]

urlpatterns = [
    path("", sign_in.home, name="home"),
    path("set-up/", sign_in.set_up, name="set-up"),
    path("sign-in/", sign_in.account_page(sign_in.SignIn.as_view()), name="sign-in"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("invitation/<slug:secret>/", sign_in.invitation, name="invitation"),
    *own_account.urlpatterns,
    path("api/docs/", sign_in.api_docs, name="api-docs"),
    path("me/<slug:secret>/", include(memory.own_patterns)),
    path("p/<slug:project>/", include(project_patterns)),
]
