from memoryhub.evals.models.cases import (
    ROLE_CHOICES,
    TRIGGER_CASES,
    TRIGGER_PROBES,
    Case,
    CaseContent,
    HeldUpload,
    Suite,
)
from memoryhub.evals.models.experiments import (
    ACTIVE,
    GRADED,
    Arm,
    ArmModel,
    Artifact,
    Experiment,
    FrozenCase,
    FrozenComponent,
    Job,
    Outcome,
    Status,
    Trial,
    TrialStatus,
)
from memoryhub.evals.models.judges import Answer, Judge, JudgeCall, JudgeVersion, LabelledPair
