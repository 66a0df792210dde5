from django.apps import apps

# Rows that can hold a subject's data, or a hash that stands for them. `privacy.erasing` must reach each of these.
PERSONAL = {
    "accounts": "StoredReply",
    "audit": "Note",
    "campaigns": "Attempt Batch Campaign Memo",
    "evals": "Artifact Case FrozenCase HeldUpload JudgeCall JudgeVersion LabelledPair Trial",
    "evolution": "Card CaseWriting Cluster Contrast Diagnosis Member Topic",
    "memory": "Alias Extraction Flag Memory MemoryConflict Passage Recall Revision Subject",
    "notices": "Notice",
    "reviews": "Approval Comment Pair",
    "skills": "Attachment Exchange HeldFile Observation Release Suggestion Total Use Version",
    "trajectories": "Import ImportPart Run",
}
# Erasure leaves these on purpose: a keyed hash that keeps data out, and the text of versions, which a person purges.
LEFT = {"accounts": "Tombstone", "evals": "FrozenComponent", "privacy": "Erasure", "skills": "File"}
NOT_PERSONAL = {
    "accounts": "GroupRole Identity Invitation LastChange Membership Project ResetLink Token User",
    "audit": "Entry Head",
    "evals": "Experiment Judge Suite",
    "evolution": "Autonomy Edit Proposal",
    "llm": "Endpoint",
    "memory": "Rules",
    "notices": "Delivery Receipt Subscription Webhook",
    "reviews": "OpenedLoss Reading Review",
    "skills": "Canary Environment Evaluation Policy RerunSchedule Skill StaleQuarter Watch",
    "status": "Heartbeat",
    "trajectories": "Rules",
}
# They hold members' sign-ins, and nothing of subjects.
LIBRARIES = ("auth", "axes", "contenttypes", "sessions")


def test_every_model_is_classed_as_personal_or_not():
    classed = [
        f"{app}.{name}"
        for group in (PERSONAL, LEFT, NOT_PERSONAL)
        for app, names in group.items()
        for name in names.split()
    ]
    tables = [model._meta for model in apps.get_models() if not model._meta.proxy]
    ours = [table.label for table in tables if table.app_label not in LIBRARIES]
    assert sorted(classed) == sorted(ours)
