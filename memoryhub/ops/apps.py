from django.apps import AppConfig


class OpsConfig(AppConfig):
    name = "memoryhub.ops"

    def ready(self) -> None:
        # Whichever process queues a task needs the configured broker.
        import memoryhub.celery  # noqa: F401
