"""With a token, 10,000 skills and a canary, `resolve` must keep up with an empty view, and far outrun MLflow."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import mlflow
from benchmarks.figures import Figure, report
from benchmarks.site import PROBED, Site, running_site
from benchmarks.stage import INSTRUCTIONS, staged

SKILLS, SUBJECTS = 10_000, 50_000
COMPONENTS = 50
WARMING_SECONDS = 60
ROUNDS, SECONDS, CONNECTIONS = 5, 5, 16
LEAST_SHARE, LEAST_IN_A_ROUND, LEAST_LEAD, LEAST_FOR_HARNESS = 0.5, 0.4, 25, 0.5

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

    def requests_a_second(self, seconds: int = SECONDS) -> float:
        with TemporaryDirectory() as folder:
            script, paths = Path(folder, "load.lua"), Path(folder, "paths")
            script.write_text(_SCRIPT)
            paths.write_text("\n".join(self.paths))
            options = [
                "-t1",
                f"-c{CONNECTIONS}",
                f"-d{seconds}s",
                "--timeout=8s",
                f"-HAuthorization: Bearer {self.token}",
            ]
            command = ["wrk", *options, "-s", str(script), self.url, "--", str(paths)]
            said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        if "Non-2xx" in said or "Socket errors" in said:
            sys.exit(f"Some requests failed:\n{said}")
        return float(re.findall(r"Requests/sec:\s*([\d.]+)", said)[0])


def measure() -> Iterator[Figure]:
    if not shutil.which("wrk"):
        sys.exit("Install wrk, which makes the load.")
    with ExitStack() as stack:
        site = stack.enter_context(running_site(**PROBED, MEMORYHUB_RESOLVES_A_MINUTE=f"{10**7}"))
        loads = {"empty": Load(site.url, ["/empty"]), "resolve": _resolving(site), "harness": _harness(site)}
        loads["MLflow"] = Load(*stack.enter_context(mlflow.serving(SKILLS, INSTRUCTIONS)))
        # Long enough for each process to have read each skill.
        cold = loads["resolve"].requests_a_second()
        loads["resolve"].requests_a_second(WARMING_SECONDS)
        rounds = []
        for _ in range(1 + ROUNDS):
            rounds.append({name: round(load.requests_a_second()) for name, load in loads.items()})
            print(json.dumps(rounds[-1]), flush=True)

    def ratios(one: str, other: str) -> list[float]:
        return [each[one] / each[other] for each in rounds[1:]]

    shares, leads, harness = ratios("resolve", "empty"), ratios("resolve", "MLflow"), ratios("harness", "resolve")
    rate = median(each["resolve"] for each in rounds[1:])
    yield Figure(
        "`resolve`, against an empty view",
        f"{median(shares):.0%}, and {min(shares):.0%} in the worst round ({rate:,} a second; {cold:,.0f} at first)",
        f"{LEAST_SHARE:.0%}, and no round under {LEAST_IN_A_ROUND:.0%}",
        median(shares) >= LEAST_SHARE and min(shares) >= LEAST_IN_A_ROUND,
    )
    lead = f"{median(leads):.0f} times, and {min(leads):.0f} in the worst round"
    yield Figure("`resolve`, against MLflow", lead, f"{LEAST_LEAD} times", median(leads) >= LEAST_LEAD)
    work, share = f"`harness` with {COMPONENTS} components, against `resolve`", median(harness)
    yield Figure(work, f"{share:.0%}", f"{LEAST_FOR_HARNESS:.0%}", share >= LEAST_FOR_HARNESS)


def _harness(site: Site) -> Load:
    names = [f"part-{number}" for number in range(COMPONENTS)]
    with site.api("author", project="whole") as author, site.api("admin", project="whole", scope="review") as admin:
        for name in names:
            text = f"---\nname: {name}\ndescription: Answers questions about orders.\n---\n\n{INSTRUCTIONS}"
            author.post(f"skills/{name}/versions/", json={"files": {"SKILL.md": text}})
        versions = [{"skill": name, "number": 1} for name in names]
        admin.post("adoptions/", json={"versions": versions, "reason": "It is in use."})
        if len(admin.get("harness/").json()["components"]) != COMPONENTS:
            sys.exit("The harness is not whole.")
    paths = [f"/api/v1/projects/whole/harness/?subject=user-{number}" for number in range(SUBJECTS)]
    return Load(site.url, paths, site.token("agent", project="whole", scope="read"))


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
    sys.exit(report(measure()))
