"""A save changes the zones and masks, and nothing else in the file."""

import re
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.config.loader import load_config
from firewatchd.config.region_editor import CameraRegions, read_regions, save_regions
from firewatchd.core.errors import UserError

NODE_YAML = "node: a\nmqtt: {url: 'mqtt://127.0.0.1'}\n"
TRIANGLE = [[0, 0], [1, 0], [1, 1]]
OTHER_TRIANGLE = [[0, 0], [0.5, 0], [0.5, 1]]
COMMENTED_MASKS = """\
url: rtsp://127.0.0.1/a
masks:  # agreed with the insurer
  # The forge, by the door.
  forge:  # hot work
    polygon: [[0, 0], [1, 0], [1, 1]]
    delay: 90s  # as asked
    # review in May

  # The stack.
  stack:
    polygon: [[0, 0], [0.5, 0], [0.5, 1]]
    # smoke only?
# Next setting.
sensitivity: high
"""
CAMERA_FILES = [
    "url: rtsp://127.0.0.1/a",
    "{url: 'rtsp://127.0.0.1/a', masks: {}}  # keep one line\n",
    "\ufeff# keep\r\nurl: rtsp://127.0.0.1/a\r\nuser: u\r\n"
    "password: @p#s: x # keep it\r\nmasks:\r\n",
    "url: rtsp://127.0.0.1/a\nmasks: {\n  # of a\n"
    "  a: {polygon: [[0, 0], [1, 0], [1, 1]]}, # of a\n"
    "  b: {polygon: [[0, 0], [1, 0], [1, 1]]} # of b\n  }\n",
    """\
# keep dock
url: rtsp://127.0.0.1/a
masks:  # keep header
    # of a above
    a:
        polygon:
            - [0, 0]  # of a inside
            - [1, 0]
            - [1, 1]
        delay: 90s  # of a delay
    b: {polygon: [[0, 0], [1, 0], [1, 1]], hazards: flame}  # of b
zones: {a: {polygon: [[0, 0], [1, 0], [1, 1]]}, b: {polygon: [[0, 0], [1, 0], [1, 1]]}}
sensitivity: high  # keep last
""",
]
REGIONS = st.dictionaries(
    st.sampled_from(["a", "b", "01", "<script>", "=1+1", "x: #y", "password", "null", "Zône"]),
    st.fixed_dictionaries(
        {"polygon": st.sampled_from([TRIANGLE, OTHER_TRIANGLE])},
        optional={
            "delay": st.sampled_from([0, 90, 120]),
            "hazards": st.just(["smoke"]),
            "schedule": st.just(["mon-fri 07:00-17:30"]),
        },
    ),
    max_size=3,
)
FORGE = {"polygon": TRIANGLE, "delay": 90}
STACK = {"polygon": OTHER_TRIANGLE}


def save_dock_regions(config_path, previous_names=None, **regions):
    expected = CameraRegions.model_validate(regions)
    revision = read_regions(config_path, "dock").compute_revision()
    save_regions(config_path, "dock", expected, revision, previous_names)
    return expected


@pytest.fixture
def config_path(tmp_path):
    (tmp_path / "cameras.d").mkdir()
    (tmp_path / "cameras.d/dock.yaml").write_text(COMMENTED_MASKS)
    (path := tmp_path / "firewatchd.yaml").write_text(NODE_YAML)
    return path


def read_dock_file(config_path):
    return (config_path.parent / "cameras.d/dock.yaml").read_text()


@settings(max_examples=60)
@given(st.sampled_from(CAMERA_FILES), st.booleans(), REGIONS, REGIONS)
def test_save_keeps_other_settings_and_comments(tmp_path_factory, text, has_own_file, zones, masks):
    config_path = camera_path = tmp_path_factory.mktemp("site") / "firewatchd.yaml"
    if has_own_file:
        config_path.write_text(NODE_YAML)
        (camera_path := config_path.parent / "cameras.d/dock.yaml").parent.mkdir()
    else:
        indented = re.sub("(?m)^(?=.)", "    ", text.removeprefix("\ufeff").rstrip())
        yard = "  yard: {url: 'rtsp://127.0.0.1/b'} # keep yard\n"
        text = f"{NODE_YAML}cameras:\n  dock:\n{indented}\n{yard}"
    camera_path.write_bytes(text.encode())
    camera_path.chmod(0o640)
    before = load_config(config_path)

    expected = save_dock_regions(config_path, zones=zones, masks=masks)

    dock = before.cameras["dock"].model_copy(update=dict(expected))
    after = before.model_copy(update={"cameras": before.cameras | {"dock": dock}})
    assert load_config(config_path).model_dump() == after.model_dump()
    saved_text = camera_path.read_bytes().decode()
    for comment, mask_name in re.findall(r"(# (?:keep|of (\w))[\w ]*)", text):
        assert comment in saved_text or (mask_name and mask_name not in masks)
    assert ("\r\n" in saved_text) == ("\r\n" in text)
    assert stat.S_IMODE(camera_path.stat().st_mode) == 0o640


def test_rename_changes_only_the_key(config_path):
    save_dock_regions(config_path, masks={"furnace": FORGE, "stack": STACK})
    assert read_dock_file(config_path) == COMMENTED_MASKS.replace("forge:", "furnace:")


def test_comments_follow_masks_that_swap_names_and_move(config_path):
    moved_forge = FORGE | {"polygon": [[0, 0.5], [1, 0], [1, 1]]}
    previous_names = {"masks": {"stack": "forge", "forge": "stack"}}
    save_dock_regions(config_path, previous_names, masks={"stack": moved_forge, "forge": STACK})
    text = read_dock_file(config_path)
    assert "# The forge, by the door.\n  stack:  # hot work\n    polygon: [[0.0, 0.5]" in text
    assert "# The stack.\n  forge:\n" in text


def test_deleted_mask_takes_its_comments_and_no_others(config_path):
    save_dock_regions(config_path, masks={"stack": STACK})
    comments = re.findall("# (.*)", read_dock_file(config_path))
    assert comments == ["agreed with the insurer", "The stack.", "smoke only?", "Next setting."]


def test_new_mask_goes_below_the_comments_of_the_last(config_path):
    save_dock_regions(config_path, masks={"forge": FORGE, "stack": STACK, "lamp": STACK})
    assert "    # smoke only?\n  lamp:\n" in read_dock_file(config_path)


def test_inherited_mask_is_overridden_only_when_edited_and_cannot_be_deleted(config_path):
    config_path.write_text(f"{NODE_YAML}defaults: {{masks: {{clock: {{polygon: {TRIANGLE}}}}}}}\n")
    save_dock_regions(config_path, masks={"forge": FORGE, "clock": {"polygon": TRIANGLE}})
    assert "clock" not in read_dock_file(config_path)

    expected = save_dock_regions(config_path, masks={"clock": FORGE})
    assert load_config(config_path).cameras["dock"].masks == expected.masks
    with pytest.raises(UserError, match='"clock" comes from "defaults"'):
        save_dock_regions(config_path, masks={})


def test_repeated_save_is_no_conflict_but_a_different_one_is(config_path):
    revision = read_regions(config_path, "dock").compute_revision()
    for _ in range(2):
        save_regions(config_path, "dock", CameraRegions(masks={"stack": STACK}), revision)
    with pytest.raises(UserError, match="someone else"):
        save_regions(config_path, "dock", CameraRegions(), revision)


def test_regions_shared_through_an_anchor_are_not_edited(tmp_path):
    text = NODE_YAML + (
        "cameras:\n"
        f"  dock: {{url: 'rtsp://127.0.0.1/a', masks: &shared {{a: {{polygon: {TRIANGLE}}}}}}}\n"
        "  yard: {url: 'rtsp://127.0.0.1/b', masks: *shared}\n"
    )
    (path := tmp_path / "firewatchd.yaml").write_text(text)
    with pytest.raises(UserError, match="anchors"):
        save_dock_regions(path, masks={"b": STACK})
    assert path.read_text() == text
    assert list(tmp_path.iterdir()) == [path]
