#!/usr/bin/env python
"""Django's commands, run against the data folder. The same as `memoryhub manage`."""

import sys

from memoryhub.ops.cli import main

if __name__ == "__main__":
    main(["manage", *sys.argv[1:]])
