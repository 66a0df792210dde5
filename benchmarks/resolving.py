"""With a token, 10,000 skills and a canary, `resolve` must keep up with an empty view, and far outrun MLflow."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import mlflow
from benchmarks.site import PROBED, Site, running_site
from benchmarks.stage import INSTRUCTIONS, staged

SKILLS, SUBJECTS = 10_000, 50_000
ROUNDS, SECONDS, CONNECTIONS = 5, 8, 16
LEAST_SHARE, LEAST_LEAD = 0.35, 10

# wrk's script: it builds each request once, and goes round them.
_SCRIPT = """
local requests, at = {}, 0
function init(args) for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format(nil, path) end end
function request() at = at % #requests + 1 return requests[at] end
"""


@dataclass(frozen=True)
class Load:
    url: str
    paths: list[str]
    token: str = "none"

    def requests_a_second(self) -> float:
        with TemporaryDirectory() as folder:
            script, paths = Path(folder, "load.lua"), Path(folder, "paths")
            script.write_text(_SCRIPT)
            paths.write_text("\n".join(self.paths))
            options = [
                "-t1",
                f"-c{CONNECTIONS}",
                f"-d{SECONDS}s",
                "--timeout=8s",
                f"-HAuthorization: Bearer {self.token}",
            ]
            command = ["wrk", *options, "-s", str(script), self.url, "--", str(paths)]
            report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        if "Non-2xx" in report or "Socket errors" in report:
            sys.exit(f"Some requests failed:\n{report}")
        return float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


def main() -> int:
    if not shutil.which("wrk"):
        sys.exit("Install wrk, which makes the load.")
    with ExitStack() as stack:
        site = stack.enter_context(running_site(**PROBED))
        loads = {"empty": Load(site.url, ["/empty"]), "resolve": _resolving(site)}
        loads["MLflow"] = Load(*stack.enter_context(mlflow.serving(SKILLS, INSTRUCTIONS)))
        rounds = []
        for _ in range(1 + ROUNDS):
            rounds.append({name: round(load.requests_a_second()) for name, load in loads.items()})
            print(json.dumps(rounds[-1]), flush=True)
    del rounds[0]
    share = median(each["resolve"] / each["empty"] for each in rounds)
    lead = median(each["resolve"] / each["MLflow"] for each in rounds)
    print("Requests a second:", ", ".join(f"{name} {median(each[name] for each in rounds):,}" for name in loads))
    print(f"{'Met' if share >= LEAST_SHARE else 'Missed'}: {share:.0%} of the empty view, for {LEAST_SHARE:.0%}.")
    print(f"{'Met' if lead >= LEAST_LEAD else 'Missed'}: {lead:.1f} times MLflow, for {LEAST_LEAD}.")
    return int(share < LEAST_SHARE or lead < LEAST_LEAD)


def _resolving(site: Site) -> Load:
    """Half of the requests are for the skill that has a canary, and the rest go round all the others."""
    with staged(site) as stage:
        stage.go_live("support", cases=20)
        stage.evaluate_better("support")
        stage.approve("support")
        stage.admin.post("skills/support/versions/2/canary/", json={"percent": 20, "reason": "For a benchmark."})
        stage.go_live("other", cases=1)
    site.copy("skill", "other", SKILLS - 2)
    names = ["support" if n % 2 else f"other-{n // 2 % (SKILLS - 2) + 1}" for n in range(SUBJECTS)]
    paths = [f"/api/v1/projects/default/skills/{name}/resolve/?subject=user-{n}" for n, name in enumerate(names)]
    return Load(site.url, paths, site.token("agent", scope="read"))


if __name__ == "__main__":
    sys.exit(main())
