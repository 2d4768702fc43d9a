import csv
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.commissioning.init.camera_list import CameraSpec
from firewatchd.commissioning.init.config_writer import write_configuration
from firewatchd.commissioning.init.node_options import NodeOptions
from firewatchd.config.loader import load_config

URL = "rtsp://127.0.0.1:8554/a"
ROWS = [
    ["Camera Name", "RTSP URL", "User name", "Password", "Notes"],
    ["01", URL, "admin", 'p@ss,;"#%/:', "two\nlines"],
    ["", "", "", "", ""],
    ["Entrée Nord", URL + "2", "admin", "0123", ""],
]


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "site" / "firewatchd.yaml"


@pytest.fixture
def run_init(run_cli, tmp_path, config_path):
    """Runs `init` on a camera list with the given content."""

    def run(content, *options, status=0, path=config_path):
        sheet = tmp_path / "cameras.csv"
        sheet.write_bytes(content if isinstance(content, bytes) else content.encode())
        return run_cli("init", "-c", path, sheet, *options, status=status)

    return run


def read_credentials(config_path):
    return {
        camera_id: (camera.user, camera.password and camera.password.get_secret_value())
        for camera_id, camera in load_config(config_path).cameras.items()
    }


def test_urls_become_a_private_configuration_with_a_console_password(run_cli, config_path):
    urls = ["dock=rtsp://admin:hunter2%40@127.0.0.1/a", "rtsp://127.0.0.1/b", "rtsp://127.0.0.1/c"]
    options = ["-c", config_path, "--node", "no", "--mqtt", "127.0.0.1:1884", "--console"]
    result = run_cli("init", *options, *urls)

    config = load_config(config_path)
    console_password = config.console.password.get_secret_value()
    assert len(console_password) >= 20
    assert not any(secret in result.out + result.err for secret in ("hunter2", console_password))
    assert (config.node, config.mqtt.port, config.console.port) == ("no", 1884, 8080)
    assert config.state_dir == config_path.parent / "state"
    assert read_credentials(config_path) == {
        "dock": ("admin", "hunter2@"),
        "127-0-0-1": (None, None),
        "127-0-0-1-2": (None, None),
    }
    modes = [stat.S_IMODE(file.stat().st_mode) for file in config_path.parent.rglob("*")]
    assert not any(mode & 0o007 for mode in modes)

    assert "0 new cameras. 0 updated, 3 unchanged" in run_cli("init", *options, *urls).out
    assert load_config(config_path) == config
    assert 'node "no"' in run_cli("init", "-c", config_path, "--node", "b", URL, status=2).err


def test_second_run_updates_what_changed_and_keeps_manual_edits(run_init, config_path):
    header = "name,url,user,password,Fixed view,group,masks\n"
    run_init(f"{header}dock,{URL},admin,old,FALSE,hall-a,\nyard,{URL}2,admin,old,,hall-a,\n")
    dock_file = config_path.parent / "cameras.d/dock.yaml"
    manual_text = "# Mine\nmasks:\n  stove:\n    polygon: [[0, 0], [1, 0], [1, 1]]\n"
    dock_file.write_text(dock_file.read_text() + manual_text)

    result = run_init(
        f"{header}dock,{URL},admin,hunter2,false,,\nyard,{URL}2,admin,old,,hall-a,\ngate,{URL}3\n"
    )

    assert f"Updated dock in {dock_file}: password, group\n" in result.out
    assert "1 new camera. 1 updated, 1 unchanged" in result.out and "hunter2" not in result.out
    assert read_credentials(config_path)["dock"] == ("admin", "hunter2")
    dock = load_config(config_path).cameras["dock"]
    assert (dock.fixed_view, dock.group) == (False, None)
    assert dock_file.read_text().endswith(manual_text)


def test_second_run_removes_a_substream_whose_cell_is_empty(run_init, config_path):
    run_init(f"id,url,substream\ndock,{URL},{URL}/sub\n")
    assert "dock.yaml: substream" in run_init(f"id,url,substream\ndock,{URL},\n").out
    assert load_config(config_path).cameras["dock"].substream is None


def test_rows_of_other_nodes_are_counted_and_a_moved_camera_is_named(run_init):
    sheet = f"id,url,node\ndock,{URL}1,a\nyard,{URL}2,b\ngate,{URL}3,"
    assert "b (1)" in run_init(sheet + "a", "--node", "a").err
    messages = run_init(sheet + "b").err
    assert "b (2)" in messages
    assert '"gate" is now for "b"' in messages


def test_node_names_that_differ_only_in_case_are_refused(run_init, config_path):
    sheet = f"id,url,node\ndock,{URL}1,plant-a\nyard,{URL}2,Plant-A\n"
    assert "cameras.csv:3" in run_init(sheet, "--node", "plant-a", status=2).err
    assert not config_path.exists()


def test_password_inside_the_url_of_the_main_file_is_updated(run_init, config_path):
    config_path.parent.mkdir()
    config_path.write_text(
        "node: a\nmqtt: {url: 'mqtt://127.0.0.1'}\n"
        "cameras:\n  dock:\n    url: rtsp://admin:old@127.0.0.1:8554/a\n"
    )
    run_init(f"name,url,user,password\ndock,{URL},admin,new\n")
    assert read_credentials(config_path) == {"dock": ("admin", "new")}


def test_invalid_update_restores_every_file(run_init, config_path):
    run_init(f"name,url,modbus_address\na,{URL},1\nb,{URL}2,2\n")
    contents = {file: file.read_bytes() for file in config_path.parent.rglob("*.yaml")}
    result = run_init(f"name,url,modbus_address\na,{URL},2\nc,{URL}3,3\n", status=2)
    assert "has this address too" in result.err
    assert {file: file.read_bytes() for file in config_path.parent.rglob("*.yaml")} == contents


def test_one_sheet_commissions_forty_cameras_on_two_nodes(run_init, run_cli, tmp_path):
    nodes = ["plant-a", "plant-b"]
    sheet = "ID;Name;URL;Node;Standby;Group;Rotate;Sensitivity;Modbus address\n" + "".join(
        f"c{index};Bay {index};{URL}{index};{nodes[index % 2]};{nodes[1 - index % 2]};"
        f"hall-{index // 10};90;{{smoke: low}};{index + 1}\n"
        for index in range(40)
    )
    options = ["--set", "timezone=Europe/Berlin", "--set", "modbus.listen=127.0.0.1:5020"]
    for node, peer in (nodes, nodes[::-1]):
        path = tmp_path / node / "firewatchd.yaml"
        run_init(sheet, "--node", node, *options, path=path)
        run_cli("check", "-c", path)

        config = load_config(path)
        assert (config.peers, config.timezone, config.modbus.port) == (
            (peer,),
            "Europe/Berlin",
            5020,
        )
        standby_ids = {key for key, camera in config.cameras.items() if camera.standby_for == peer}
        assert len(config.cameras) == 40
        assert standby_ids == {f"c{index}" for index in range(nodes.index(peer), 40, 2)}
        camera = config.cameras["c17"]
        assert (camera.name, camera.group, camera.rotate) == ("Bay 17", "hall-1", 90)
        assert (camera.get_sensitivity("smoke"), camera.modbus_address) == ("low", 18)
    assert "plant-a, plant-b" in run_init(sheet, "--node", "plant-c", status=2).err


@pytest.mark.parametrize(
    ("encoding", "delimiter", "line_ending", "preamble"),
    [
        ("utf-8", ",", "\n", ""),
        ("utf-8-sig", ",", "\r\n", "Plant A cameras,,,,\r\n,,,,\r\n"),
        ("utf-8-sig", ";", "\r\n", "sep=;\r\n"),
        ("utf-8", ",", "\r", ""),
        ("utf-16", "\t", "\r\n", ""),
    ],
)
def test_list_is_read_as_spreadsheets_save_it(
    run_cli, tmp_path, config_path, encoding, delimiter, line_ending, preamble
):
    quoting = csv.QUOTE_ALL if line_ending == "\r" else csv.QUOTE_MINIMAL
    with (sheet := tmp_path / "Cameras.CSV").open("w", encoding=encoding, newline="") as file:
        file.write(preamble)
        writer = csv.writer(file, delimiter=delimiter, lineterminator=line_ending, quoting=quoting)
        writer.writerows(ROWS)
    run_cli("init", "-c", config_path, sheet)
    assert read_credentials(config_path) == {
        "01": ("admin", ROWS[1][3]),
        "Entrée Nord": ("admin", "0123"),
    }


def test_german_headings_keep_the_credentials(run_init, config_path):
    run_init(f"Kamera;URL;Benutzer;Passwort\nPresse;{URL};admin;x\n")
    assert read_credentials(config_path) == {"Presse": ("admin", "x")}


def test_names_that_look_the_same_make_one_group(run_init, config_path):
    run_init(f"url,group,rotate\n{URL},Entr\u00e9e  1,90.0\n{URL}2,Entre\u0301e 1,-270\n")
    cameras = load_config(config_path).cameras.values()
    assert {(camera.group, camera.rotate) for camera in cameras} == {("Entr\u00e9e 1", 90)}


def test_section_title_is_skipped_and_named(run_init, config_path):
    result = run_init(f"name,url\nHALL A,\ndock,{URL}\nHALL B\nyard,{URL}2\n")
    assert load_config(config_path).cameras.keys() == {"dock", "yard"}
    assert ':2: skipped "HALL A"' in result.err and ':4: skipped "HALL B"' in result.err


def test_list_needs_no_headings(run_init, config_path):
    run_init(f"dock;{URL}\n\n{URL}2\n")
    assert load_config(config_path).cameras.keys() == {"dock", "127-0-0-1"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"name,url\nEntrée,{URL}".encode("cp1252"), 'Save the sheet as "CSV UTF-8"'),
        ("", "no row has the heading"),
        ("name,url\n", "no camera under the headings"),
        ("name,url\ndock,\n", ":2: this row has no URL"),
        (f"name,url,user\ndock,,admin\nyard,{URL}", ":2: this row has no URL"),
        (f"name,url\ndock,{URL}\ndock,{URL}2", ':2 has a camera "dock" too'),
        (f"name,url\ndock,{URL}\nyard,{URL}/", ':3: camera "dock" has the same URL'),
        (f"name,url\n../up,{URL}", ":2: the name cannot be used"),
        (f"name,url\nok,{URL}\nstatus,{URL}2", ":3: the name cannot be used"),
        (f"url,user,password\n{URL},admin,1.23E+11", "password for a number"),
        (f"url,user,password\n{URL},admin,hunter2,x", ":2: more cells than headings"),
        (f'url,name\n{URL},"a\n{URL}2,b', "Close its quotes"),
        (f"url,rotate\n{URL},45", ":2: rotate: choose 0, 90, 180 or 270"),
        (f"url,node\n{URL},a\n{URL}2,", ":3: name a node"),
        ("name,url\ndock,rtsp://admin:hunter2/@127.0.0.1/a", "percent-encode"),
        ("name,url\ndock,ftp://127.0.0.1/a", ":2: url: must start with rtsp"),
        ("url\n" + f"{URL}\n" * 257, "the limit for one node is 256"),
        ("x" * 1_000_001, "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_bad_list_names_its_line_and_writes_nothing(run_init, config_path, content, expected):
    message = run_init(content, status=2).err
    assert expected in message and "hunter2" not in message
    assert not config_path.parent.exists()


@settings(max_examples=40)
@given(
    st.sampled_from(["<script>", "=1+1", "no", "a #b", "null", "~"]),
    st.text(st.characters(exclude_categories=["C"]), min_size=1).filter(
        lambda password: "${" not in password
    ),
)
def test_any_name_and_password_are_read_back_as_given(tmp_path_factory, name, password):
    path = tmp_path_factory.mktemp("site") / "firewatchd.yaml"
    spec = CameraSpec("camera 1", URL, name, user=name, password=password)
    write_configuration(path, [spec], NodeOptions(), existing=None)
    assert read_credentials(path) == {name: (name, password)}
