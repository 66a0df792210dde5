import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import httpx2
import pytest

import memoryhub.client

# Isolated and without `site`, so that the checkout is not on the path and only the wheel can supply `memoryhub`.
PROGRAM = """
import sys
sys.path += sys.argv[1:]
sys.modules["django"] = None
from memoryhub.client import cli
assert cli.__file__.startswith(sys.argv[1])
from memoryhub.harness.guard import Guard
assert Guard([]).check_action("search", {}).allowed
from memoryhub.client.checking import linting
cli.main(["--help"])
"""


@pytest.mark.stack
def test_the_wheel_holds_only_the_client_and_what_it_shares_and_runs_without_django(tmp_path):
    source, unpacked = Path(memoryhub.client.__file__).parent, tmp_path / "unpacked"
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, source], check=True, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(unpacked)

    assert sorted(path.name for path in (unpacked / "memoryhub").iterdir()) == ["bundles", "client", "harness", "lib"]
    distribution = PathDistribution(next(unpacked.glob("*.dist-info")))
    assert distribution.name == "memoryhub-client"
    assert [each for each in distribution.requires if "extra" not in each] == ["google-re2>=1.1", "httpx2>=2"]
    assert distribution.entry_points["mhub"].value == "memoryhub.client.cli:main"

    libraries = Path(httpx2.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", PROGRAM, unpacked, libraries], text=True)
    assert output.startswith("usage: mhub")
