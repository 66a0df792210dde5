"""Django's settings, read from the environment.

The `memoryhub` command fills in whatever is unset from its data folder before Django starts.
"""

import os
from pathlib import Path
from typing import Any

import dj_database_url
from psycopg.conninfo import make_conninfo

from memoryhub import limits

PACKAGE = Path(__file__).resolve().parent
# A wheel carries `templates` and `static` inside the package; a checkout keeps them beside it.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent

SECRET_KEY = os.environ.get("MEMORYHUB_SECRET_KEY", "")
DEBUG = os.environ.get("MEMORYHUB_DEBUG") == "1"
ALLOWED_HOSTS = [
    "127.0.0.1",
    "localhost",
    "[::1]",
    *os.environ.get("MEMORYHUB_HOSTS", "").replace(",", " ").split(),
]
BUILTIN_MODEL_URL = os.environ.get("MEMORYHUB_BUILTIN_URL", "http://127.0.0.1:8001/v1")

if os.environ.get("MEMORYHUB_HTTPS") == "1":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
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
    "memoryhub.llm",
    "memoryhub.evals",
    "skills",
    "reviews",
    "memoryhub.api",
    "memoryhub.web",
    "memoryhub.ops",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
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
        "CONN_HEALTH_CHECKS": True,
        "OPTIONS": {**_libpq_options, "pool": {"min_size": 1, "max_size": 16, "timeout": 10}},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Jobs. Tables hold the work and a sweep finds what was stranded, so a lost message costs only time.

CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL") or "pgmq://"
if CELERY_BROKER_URL == "pgmq://":
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        # The keyword form: pgmq drops `?host=` from a URI and silently tries localhost.
        "conn_string": make_conninfo(os.environ.get("DATABASE_URL", "")),
        "init_extension": False,
        "use_notify": True,
        "visibility_timeout": 60,
    }
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BEAT_SCHEDULE = {
    "sweep-evaluations": {"task": "skills.tasks.sweep_evaluations", "schedule": 5, "options": {"expires": 5}},
    "forget-replies": {"task": "memoryhub.api.tasks.forget_replies", "schedule": 3600},
}

# Signing in

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = 0.25
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True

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
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "axes": {"level": "ERROR"}},
}
