import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize("folder", ["templates", "static"])
def test_the_wheel_carries_every_asset_inside_the_package(folder, tmp_path):
    [wheel] = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    assets = {f"memoryhub/{path.relative_to(CHECKOUT)}" for path in (CHECKOUT / folder).rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert assets
        assert assets <= set(archive.namelist())
