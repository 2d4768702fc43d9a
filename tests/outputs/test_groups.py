import pytest

from firewatchd.config.loader import load_config
from firewatchd.outputs.groups import compute_group_flags
from tests.support.node_state_harness import NodeStateHarness

MAIN_FILE = """
node: n
mqtt: {url: "mqtt://127.0.0.1"}
defaults: {group: hall}
cameras:
  dock: {url: "rtsp://127.0.0.1/dock"}
  yard: {url: "rtsp://127.0.0.1/yard", group: outside}
"""


@pytest.mark.parametrize(
    ("camera_file", "expected_groups"),
    [
        ("url: missing.mp4\ngroup: outside", {"outside"}),
        ("url: missing.mp4\ngroup: roof", {"roof"}),
        ("url: missing.mp4", {"hall"}),
        ("url: rtsp://127.0.0.1/gate\ngrup: outside", {"hall", "outside"}),
        ("url: rtsp://127.0.0.1/gate\ngroup: a/b", {"hall", "outside"}),
        ("url: [\ngroup: outside", {"hall", "outside"}),
    ],
)
def test_invalid_camera_file_faults_each_group_that_it_may_belong_to(
    tmp_path, camera_file, expected_groups
):
    (tmp_path / "cameras.d").mkdir()
    (tmp_path / "cameras.d/gate.yaml").write_text(camera_file)
    (tmp_path / "firewatchd.yaml").write_text(MAIN_FILE)
    harness = NodeStateHarness(tmp_path / "state")
    harness.node_state.apply_config(
        load_config(tmp_path / "firewatchd.yaml", skip_invalid_cameras=True)
    )
    for camera_id in ("dock", "yard"):
        harness.process_scene("quiet", camera_id)
    harness.close()
    groups = compute_group_flags(harness.node_state.get_snapshot())
    assert {group for group, flags in groups.items() if flags["fault"]} == expected_groups
