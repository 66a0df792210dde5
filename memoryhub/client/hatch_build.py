"""Build the client's distribution from this folder, and the packages beside it that it shares with the server."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SHARED = ("bundles", "harness", "lib")


class SharedPackages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        client = Path(self.root)
        # An sdist has nothing beside it, so it carries them inside.
        home = client / "shared" if (client / "PKG-INFO").exists() else client.parent
        is_wheel = self.target_name == "wheel"
        places = {home / name: f"{'memoryhub' if is_wheel else 'shared'}/{name}" for name in SHARED}
        for folder, place in (places | {client: "memoryhub/client"} if is_wheel else places).items():
            for path in [*folder.glob("*.py"), *folder.glob("*/*.py"), *folder.glob("py.typed")]:
                if path.name != Path(__file__).name:
                    build_data["force_include"][str(path)] = f"{place}/{path.relative_to(folder).as_posix()}"
