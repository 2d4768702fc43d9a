"""The History page: incidents, filters, the export and evidence."""

import csv
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from firewatchd.alarms.journal.database import append_event
from tests.console.console_page import on_each_device

FAST_CLOCK = """{
    const NativeDate = Date;
    window.Date = class extends NativeDate {
        constructor(...values) { super(...(values.length ? values : [Date.now()])); }
        static now() { return NativeDate.now() + 3600e3; }
    };
}"""


@on_each_device
def test_history_has_one_row_for_each_incident(start_node, open_console):
    node = start_node(timezone="Asia/Tokyo")
    false_alarm_id = node.trigger_alarm("dock")
    node.submit_command("dock", "false_alarm")
    node.trigger_alarm("yard", "smoke")
    node.submit_command("yard", "acknowledge")
    node.submit_command("yard", "reset")
    node.stop()
    # A run that starts and never stops, as after a crash.
    append_event(node.state_dir, "started")
    node.get_camera_path("dock").rename(node.get_camera_path("bay"))
    node.start()

    console = open_console(node.client, "#history", locale="en-GB")
    page, rows = console.page, console.view.get_by_role("listitem")
    expect(rows.filter(has_text="crashed")).to_have_count(1)
    page.get_by_label("Show").select_option(label="Alarms")
    expect(rows.locator(".badge")).to_have_text(["Alarm", "False alarm"])
    expect(rows.first).to_contain_text("Acknowledged")
    expect(rows.first).to_contain_text("by mqtt")

    page.get_by_role("combobox", name="Camera").select_option(label="dock (renamed or removed)")
    page.reload()
    expect(page.get_by_role("combobox", name="Camera")).to_have_value("dock")
    expect(rows).to_have_count(1)
    started = datetime.fromisoformat(node.read_events("alarm")[0].ts).astimezone(
        ZoneInfo("Asia/Tokyo")
    )
    expect(rows).to_contain_text(f"{started:%H:%M:%S}")
    console.assert_fits_viewport()

    with page.expect_download() as download:
        console.activate(page.get_by_role("link", name="Export CSV"))
    (row,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert row["id"] == false_alarm_id
    assert row["started"].startswith(f"{started:%Y-%m-%d %H:%M:%S}")
    assert row["ended"] >= row["started"]
    assert "{" not in "".join(row.values())

    page.get_by_label("To", exact=True).fill("2001-01-01")
    expect(console.view).to_contain_text("Nothing matches")


@on_each_device
def test_server_says_whether_a_clip_is_pending_and_back_closes_the_dialog(
    start_node, open_console, monkeypatch
):
    node = start_node()
    alarm_id = node.trigger_alarm("dock")
    node.supervisor.node_state.evidence.get_clip_path(alarm_id).unlink()
    monkeypatch.setattr("firewatchd.alarms.evidence.CLIP_TIMEOUT_SECONDS", 600)
    console = open_console(node.client, "#history", init_script=FAST_CLOCK)
    console.press_button("Evidence")
    expect(console.dialog).to_contain_text("The clip is still being recorded.")
    console.assert_fits_viewport()
    monkeypatch.setattr("firewatchd.alarms.evidence.CLIP_TIMEOUT_SECONDS", 0)
    expect(console.dialog).to_contain_text("No clip is kept.")

    console.press_button("False alarm", console.dialog)
    expect(console.page.locator("dialog")).to_have_count(2)
    for dialog_count in (1, 0):
        console.page.go_back()
        expect(console.page.locator("dialog")).to_have_count(dialog_count)
    expect(console.view.get_by_role("heading")).to_have_text("History")
    assert not node.read_events("false_alarm")
