"""Measure speed and size, one benchmark after another, and print one table."""

import sys
from itertools import chain

from benchmarks import builtin_model, demo, importing, pages, resolving, throughput
from benchmarks.figures import report

BENCHMARKS = (resolving, throughput, pages, importing, demo, builtin_model)

sys.exit(report(chain.from_iterable(benchmark.measure() for benchmark in BENCHMARKS)))
