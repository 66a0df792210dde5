"""MemoryHub's settings, with what a benchmark needs to look inside."""

import os

from memoryhub.settings import *  # noqa: F403
from memoryhub.settings import MIDDLEWARE

ROOT_URLCONF = "benchmarks.probes"
if os.environ.get("BENCHMARK_PAGES"):
    MIDDLEWARE = ["benchmarks.probes.count_queries", *MIDDLEWARE]
    # So that the worker does not cluster 100,000 runs while pages are being timed.
    CELERY_BEAT_SCHEDULE = {}
