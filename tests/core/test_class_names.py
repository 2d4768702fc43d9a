import pytest

from firewatchd.core.class_names import get_hazard_index
from firewatchd.core.detections import FLAME, SMOKE


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        (
            FLAME,
            [
                "Fire",
                " flames",
                "FIRE",
                "\uff26\uff29\uff32\uff25",
                "forest-fire",
                "OpenFlame",
                "fire_small",
            ],
        ),
        (SMOKE, ["White Smoke", "smoke_black", "smoke plume", "wildfire smoke"]),
        (None, ["no fire", "NonFire", "fire truck", "smoke detector", "firefighter", "0", ""]),
    ],
)
def test_class_name_maps_by_its_head_noun(expected, names):
    assert [get_hazard_index(name) for name in names] == [expected] * len(names)
