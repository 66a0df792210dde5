"""The Celery application. Each app's tasks are in its `tasks.py`."""

import os
from typing import Any

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memoryhub.settings")

app = Celery("memoryhub")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.autodiscover_tasks(["skills.evaluations", "skills.production"])
# `shared_task` looks the app up per thread, and web requests run on many.
app.set_default()


@signals.setup_logging.connect
def _keep_django_s_logging(**_: Any) -> None:
    """With a receiver here, Celery leaves alone the handlers that mask secrets."""
