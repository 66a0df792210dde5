"""Django's settings, read from the environment.

The `memoryhub` command fills in whatever is unset from its data folder before Django starts.
"""

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memoryhub.lib import limits


def _whole_number(name: str, default: int) -> int:
    if not (text := os.environ.get(name) or str(default)).isdecimal():
        raise ImproperlyConfigured(f"Set {name} to a whole number, not “{text}”.")
    return int(text)


def _one_of(name: str, default: str, *others: str) -> str:
    if (word := (os.environ.get(name) or default).lower()) not in (default, *others):
        raise ImproperlyConfigured(f"Set {name} to one of {', '.join((default, *others))}, not “{word}”.")
    return word


PACKAGE = Path(__file__).resolve().parent
# A wheel carries `templates` and `static` inside the package; a checkout keeps them beside it.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent

SECRET_KEY = os.environ.get("MEMORYHUB_SECRET_KEY", "")
DEBUG = os.environ.get("MEMORYHUB_DEBUG") == "1"
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *os.environ.get("MEMORYHUB_HOSTS", "").replace(",", " ").split()]
# Audit checkpoints and the lists that a restore replays, which must outlast the database.
LEDGER = os.environ.get("MEMORYHUB_LEDGER") or str(Path(os.environ.get("MEMORYHUB_HOME", "")) / "ledger")
BUILTIN_MODEL_URL = os.environ.get("MEMORYHUB_BUILTIN_URL", "http://127.0.0.1:8001/v1")
RUN_FOLDER = str(Path(os.environ.get("MEMORYHUB_HOME", "")) / "run")

_is_behind_tls = os.environ.get("MEMORYHUB_HTTPS") == "1"
PROXIES = _whole_number("MEMORYHUB_PROXIES", 1 if _is_behind_tls else 0)
if _is_behind_tls:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    # Health checks and Prometheus call a process directly.
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "pgtrigger",
    "rest_framework",
    "template_partials",
    "memoryhub.audit",
    "memoryhub.accounts",
    "memoryhub.notices",
    "memoryhub.llm",
    "memoryhub.runs",
    "memoryhub.memory",
    "memoryhub.evals",
    "skills",
    "reviews",
    "memoryhub.evolution",
    "memoryhub.campaigns",
    "memoryhub.privacy",
    "memoryhub.status",
    "memoryhub.api",
    "memoryhub.web",
    "memoryhub.ops",
]

MIDDLEWARE = [
    "memoryhub.ops.monitoring.observe",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "memoryhub.http.middleware.strict_headers",
    "memoryhub.http.middleware.refuse_bad_requests",
    "django.middleware.common.CommonMiddleware",
    "memoryhub.api.middleware.answer_api",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "memoryhub.urls"
WSGI_APPLICATION = "memoryhub.wsgi.application"
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.UPLOAD_BYTES
DATA_UPLOAD_MAX_NUMBER_FILES = limits.BATCH_ITEMS
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2 * limits.BATCH_ITEMS

TIME_ZONE = "UTC"
USE_I18N = False

# Database

_database = dj_database_url.parse(os.environ.get("DATABASE_URL") or "postgresql:///memoryhub")
_libpq_options: dict[str, Any] = _database.get("OPTIONS", {})
DATABASES = {
    "default": {
        **_database,
        "ENGINE": "memoryhub.db.backend",
        "OPTIONS": {
            "keepalives_idle": 15,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            **_libpq_options,
            # It grows only as far as a process has threads: 16 in a web process, and see `jobs.MOST_JOBS` for a worker.
            "pool": {"min_size": 1, "max_size": 60, "timeout": 10},
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Jobs. Tables hold the work and a sweep finds what was stranded, so a lost message costs only time.

CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL") or "pgmq://"
if CELERY_BROKER_URL == "pgmq://":
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        # The keyword form: pgmq drops `?host=` from a URI and silently tries localhost.
        "conn_string": make_conninfo("", **conninfo_to_dict(os.environ.get("DATABASE_URL", ""))),
        "init_extension": False,
        "use_notify": True,
        # Otherwise a message that closely follows another waits up to a second for the next poll.
        "notify_throttle_interval_ms": 0,
        # A long poll holds a lock that keeps each process's first message waiting for seconds.
        "wait_time_seconds": 0,
        "visibility_timeout": 60,
    }
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BEAT_SCHEDULE = {
    "pulse": {"task": "memoryhub.status.tasks.pulse", "schedule": 5, "options": {"expires": 3600}},
    "sweep-evaluations": {"task": "skills.tasks.sweep_evaluations", "schedule": 5, "options": {"expires": 5}},
    "sweep-judges": {"task": "skills.tasks.sweep_judges", "schedule": 5, "options": {"expires": 5}},
    "stop-due-canaries": {"task": "skills.tasks.stop_due_canaries", "schedule": 5, "options": {"expires": 5}},
    "follow-up-emergencies": {"task": "skills.tasks.follow_up_emergencies", "schedule": 10, "options": {"expires": 10}},
    "sweep-imports": {"task": "skills.production.tasks.sweep_imports", "schedule": 5, "options": {"expires": 5}},
    "start-reruns": {"task": "skills.tasks.start_reruns", "schedule": 5, "options": {"expires": 5}},
    "default-outcomes": {"task": "skills.tasks.apply_default_outcomes", "schedule": 300, "options": {"expires": 300}},
    "count-totals": {"task": "skills.tasks.count_totals", "schedule": 10, "options": {"expires": 10}},
    "watch-outcomes": {"task": "skills.tasks.watch_outcomes", "schedule": 10, "options": {"expires": 10}},
    "watch-evaluations": {"task": "skills.tasks.watch_evaluations", "schedule": 20, "options": {"expires": 20}},
    "watch-reports": {"task": "skills.tasks.watch_reports", "schedule": 300, "options": {"expires": 300}},
    "cluster-runs": {"task": "memoryhub.evolution.tasks.cluster_runs", "schedule": 10, "options": {"expires": 10}},
    "sweep-proposals": {"task": "memoryhub.evolution.tasks.sweep_proposals", "schedule": 5, "options": {"expires": 5}},
    "sweep-campaigns": {"task": "memoryhub.campaigns.tasks.sweep_campaigns", "schedule": 5, "options": {"expires": 5}},
    "prune": {"task": "memoryhub.evolution.tasks.prune", "schedule": 300, "options": {"expires": 300}},
    "expire-runs": {"task": "memoryhub.privacy.tasks.expire_runs", "schedule": 300, "options": {"expires": 300}},
    "deliver-notices": {"task": "memoryhub.notices.tasks.deliver_due", "schedule": 2, "options": {"expires": 2}},
    "embed-memories": {"task": "memoryhub.memory.tasks.embed_missing", "schedule": 60, "options": {"expires": 60}},
    "compare-memories": {"task": "memoryhub.memory.tasks.compare_new", "schedule": 10, "options": {"expires": 10}},
    "forget-recalls": {"task": "memoryhub.memory.tasks.forget_recalls", "schedule": 3600},
    "sweep-extractions": {
        "task": "memoryhub.memory.tasks.sweep_extractions",
        "schedule": 10,
        "options": {"expires": 10},
    },
    "sign-checkpoint": {"task": "memoryhub.audit.tasks.sign_checkpoint", "schedule": 600, "options": {"expires": 600}},
    "list-erasures": {"task": "memoryhub.privacy.tasks.list_erasures", "schedule": 60, "options": {"expires": 60}},
    "list-withdrawals": {"task": "memoryhub.ops.tasks.list_withdrawals", "schedule": 60, "options": {"expires": 60}},
    "forget-notices": {"task": "memoryhub.notices.tasks.forget_old", "schedule": 3600},
    "end-tokens": {"task": "memoryhub.accounts.tasks.end_tokens_of_the_absent", "schedule": 3600},
    "forget-sessions": {"task": "memoryhub.accounts.tasks.forget_sessions", "schedule": 3600},
    "forget-uploads": {"task": "memoryhub.web.tasks.forget_uploads", "schedule": 3600},
    "forget-held-files": {"task": "skills.tasks.forget_held_files", "schedule": 3600},
    "forget-replies": {"task": "memoryhub.api.tasks.forget_replies", "schedule": 3600},
}

# Signing in

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = 0.25
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_CALLABLE = "memoryhub.web.screens.accounts.sign_in.locked_out"
AXES_CLIENT_IP_CALLABLE = "memoryhub.http.middleware.client_address"
# A failed attempt is stored with its form, but for these.
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "current", "again", "email", "next"]
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True

PASSWORDS = _one_of("MEMORYHUB_PASSWORDS", "on", "off") == "on"
OIDC_ISSUER = os.environ.get("MEMORYHUB_OIDC_ISSUER", "").rstrip("/")
OIDC_NAME = os.environ.get("MEMORYHUB_OIDC_NAME") or "single sign-on"
OIDC_CLIENT_ID = os.environ.get("MEMORYHUB_OIDC_CLIENT_ID", "")
OIDC_SECRET = os.environ.get("MEMORYHUB_OIDC_SECRET", "")
OIDC_SCOPES = (os.environ.get("MEMORYHUB_OIDC_SCOPES") or "openid profile email").split()
OIDC_GROUPS_CLAIM = os.environ.get("MEMORYHUB_OIDC_GROUPS_CLAIM") or "groups"
if OIDC_ISSUER:
    _issuer = urlsplit(OIDC_ISSUER)
    if not OIDC_CLIENT_ID or (_issuer.scheme != "https" and _issuer.hostname not in ("127.0.0.1", "localhost", "::1")):
        raise ImproperlyConfigured("MEMORYHUB_OIDC_ISSUER must be an https address, with MEMORYHUB_OIDC_CLIENT_ID set.")
    INSTALLED_APPS += [
        "allauth",
        "allauth.account",
        "allauth.socialaccount",
        "allauth.socialaccount.providers.openid_connect",
    ]
    MIDDLEWARE += ["allauth.account.middleware.AccountMiddleware"]
    # allauth only speaks the protocol. It gets no tables, so a backup fits an installation with or without it.
    MIGRATION_MODULES = {"account": None, "socialaccount": None}
    SOCIALACCOUNT_ADAPTER = "memoryhub.web.screens.accounts.oidc.Adapter"
elif not PASSWORDS:
    raise ImproperlyConfigured("With MEMORYHUB_PASSWORDS off, nobody could sign in. Set MEMORYHUB_OIDC_ISSUER.")

# Notices

SITE_URL = os.environ.get("MEMORYHUB_URL", "http://127.0.0.1:8000").rstrip("/")
_smtp = urlsplit(os.environ.get("MEMORYHUB_EMAIL_URL", ""))
EMAIL_HOST = _smtp.hostname or ""
EMAIL_USE_TLS, EMAIL_USE_SSL = _smtp.scheme == "smtp+tls", _smtp.scheme == "smtps"
EMAIL_PORT = _smtp.port or {"smtp+tls": 587, "smtps": 465}.get(_smtp.scheme, 25)
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = unquote(_smtp.username or ""), unquote(_smtp.password or "")
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = os.environ.get("MEMORYHUB_EMAIL_FROM", "memoryhub@localhost")

# Recall

EMBEDDER = os.environ.get("MEMORYHUB_EMBEDDER") or "built-in"
EMBEDDER_MODEL = os.environ.get("MEMORYHUB_EMBEDDER_MODEL", "")
EMBEDDER_KEY = os.environ.get("MEMORYHUB_EMBEDDER_KEY", "")
EMBEDDER_FLOOR = float(os.environ.get("MEMORYHUB_EMBEDDER_FLOOR") or 0.25)
if EMBEDDER not in ("built-in", "off") and not (EMBEDDER.startswith(("http://", "https://")) and EMBEDDER_MODEL):
    raise ImproperlyConfigured("Set MEMORYHUB_EMBEDDER to built-in, off, or a base URL with MEMORYHUB_EMBEDDER_MODEL.")

# Pages

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "memoryhub.web.pages.project_context",
            ],
            "builtins": ["memoryhub.web.tags", "django.contrib.humanize.templatetags.humanize"],
        },
    }
]
FORM_RENDERER = "memoryhub.web.forms.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

# API

REQUESTS_A_MINUTE = _whole_number("MEMORYHUB_REQUESTS_A_MINUTE", 12_000)
RESOLVES_A_MINUTE = _whole_number("MEMORYHUB_RESOLVES_A_MINUTE", 300_000)
RATES_REDIS_URL = CELERY_BROKER_URL if CELERY_BROKER_URL.startswith(("redis://", "rediss://")) else ""
REST_FRAMEWORK = {
    "DEFAULT_THROTTLE_CLASSES": ["memoryhub.api.protocol.TokenThrottle"],
    "DEFAULT_AUTHENTICATION_CLASSES": ["memoryhub.api.protocol.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["memoryhub.api.protocol.StorableJSONParser", "rest_framework.parsers.MultiPartParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "memoryhub.api.protocol.IgnoreAccept",
    "DEFAULT_PAGINATION_CLASS": "memoryhub.api.protocol.Pagination",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "memoryhub.api.schema.Schema",
    "EXCEPTION_HANDLER": "memoryhub.api.protocol.handle_error",
    "PAGE_SIZE": 100,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "MemoryHub API",
    "DESCRIPTION": "Send `Authorization: Bearer TOKEN`. Tokens are made under Settings.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": r"/api/v1(/projects/\{project\}(?=/.))?",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "ENUM_NAME_OVERRIDES": {
        "MemoryScope": "memoryhub.memory.models.Scope",
        "TokenScope": "memoryhub.accounts.models.Scope",
        "ProposalMethod": "memoryhub.evolution.models.Method",
        "CampaignMethod": "memoryhub.campaigns.models.Method",
        "AttemptVerdict": "memoryhub.campaigns.models.Verdict",
        "CanaryVerdict": "skills.models.Verdict",
        "MemberRole": "memoryhub.accounts.models.Role",
        "PersonRole": "memoryhub.accounts.models.PERSON_ROLES",
        "CaseRole": "memoryhub.evals.models.ROLE_CHOICES",
        "EvaluationStatus": "memoryhub.evals.models.Status",
        "TrialStatus": "memoryhub.evals.models.TrialStatus",
    },
}

# Watching

METRICS_TOKEN = os.environ.get("MEMORYHUB_METRICS_TOKEN", "")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "memoryhub.lib.logs.Plain"}, "json": {"()": "memoryhub.lib.logs.JSON"}},
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": _one_of("MEMORYHUB_LOG_FORMAT", "plain", "json")}
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "memoryhub.requests": {
            "level": "INFO" if _one_of("MEMORYHUB_LOG_REQUESTS", "off", "on") == "on" else "WARNING"
        },
        "_granian": {"handlers": [], "propagate": True},
        "django.request": {"level": "ERROR"},
        "axes": {"level": "ERROR"},
        "kombu.connection": {"level": "ERROR"},
    },
}
