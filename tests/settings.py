from memoryhub.settings import *  # noqa: F403

SECRET_KEY = "for-tests-only"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Tests in this process call the tasks themselves. Those marked `stack` use a real broker and worker.
CELERY_BROKER_URL = "memory://"
CELERY_BROKER_TRANSPORT_OPTIONS = {}
# Nothing listens on the discard port, so no test reaches a model that happens to be running.
BUILTIN_MODEL_URL = "http://127.0.0.1:9/v1"
WHITENOISE_AUTOREFRESH = True
EMBEDDER = "off"
REQUESTS_A_MINUTE = RESOLVES_A_MINUTE = 0
RATES_REDIS_URL = ""
