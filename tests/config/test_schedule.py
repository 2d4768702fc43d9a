from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.config.detection_settings import DetectionSettings
from firewatchd.config.node import NodeConfig
from firewatchd.config.schedule import ScheduleTime, is_schedule_active, parse_days, parse_window

HOLIDAYS = parse_days("2027-01-06, dec 24..jan 1")
TRIANGLE = [[0, 0], [1, 0], [1, 1]]


def parse_time(text):
    return ScheduleTime(datetime.fromisoformat(text), HOLIDAYS)


@pytest.mark.parametrize(
    ("schedule", "time", "expected"),
    [
        (["mon-fri 22:00-06:00"], "2027-01-04 05:00", False),
        (["mon-fri 22:00-06:00"], "2027-01-04 22:00", True),
        (["mon-fri 22:00-06:00"], "2027-01-09 05:59", True),
        (["mon-fri 22:00-06:00"], "2027-01-09 06:00", False),
        (["Saturday, Sun"], "2027-01-10 23:59", True),
        (["fri-mon", "8:00 - 24:00"], "2027-01-05 07:59", False),
        (["fri-mon", "8:00 - 24:00"], "2027-01-04 07:59", True),
        (["2027-03-02 08:00-12:00"], "2027-03-02 11:59", True),
        (["2027-03-02 08:00-12:00"], "2028-03-02 11:59", False),
        (["2027-08-01..2027-08-14"], "2027-08-14 23:59", True),
        (["2027-08-01 to 2027-08-14"], "2027-08-15 00:00", False),
        (["sat, 25 Dec 22:00-06:00"], "2030-12-26 03:00", True),
        (["feb 29"], "2028-02-29 03:00", True),
        (["holidays"], "2031-01-01 12:00", True),
        (["mon-fri 06:00-22:00 except holidays"], "2027-01-05 12:00", True),
        (["mon-fri 06:00-22:00 except holidays"], "2027-01-06 12:00", False),
        (["mon-fri except holidays, 2027-01-07 06:00-22:00"], "2027-01-07 12:00", False),
        (["mon-fri 22:00-06:00 except holidays"], "2027-01-06 05:00", True),
        (["always"], "2027-01-06 05:00", True),
        (["Never"], "2027-01-06 05:00", False),
    ],
)
def test_schedule_follows_days_dates_and_holidays(schedule, time, expected):
    assert is_schedule_active(schedule, parse_time(time)) == expected


@pytest.mark.parametrize(
    "text",
    ["", "mo", "25:00-26:00", "08:00-08:00", "01/02/2027", "2027-02-30", "mon except", "12-25"],
)
def test_ambiguous_or_impossible_window_is_refused(text):
    with pytest.raises(ValueError, match=r"(?i)write|hours run"):
        parse_window(text)


@given(st.text("monfrideca ,.-:0123456789xpt", max_size=30))
def test_any_text_parses_or_raises_value_error(text):
    try:
        window = parse_window(text)
    except ValueError:
        return
    assert 0 < window.duration_minutes <= 24 * 60


@pytest.mark.parametrize(("date", "expected_hours"), [("2027-03-27", 7), ("2027-10-30", 9)])
def test_window_follows_the_wall_clock_across_daylight_saving(date, expected_hours):
    config = NodeConfig(
        node="a",
        timezone="Europe/Berlin",
        mqtt={"url": "mqtt://127.0.0.1"},
        cameras={"dock": {"url": "rtsp://127.0.0.1/a"}},
    )
    noon = datetime.fromisoformat(f"{date} 12:00").replace(tzinfo=UTC)
    times = [
        config.get_schedule_time((noon + timedelta(hours=hour)).timestamp()) for hour in range(24)
    ]
    assert sum(is_schedule_active(["22:00-06:00"], time) for time in times) == expected_hours


@pytest.fixture
def settings():
    return DetectionSettings(
        sensitivity="high",
        masks={
            "stove": {"polygon": TRIANGLE, "schedule": "always"},
            "welding": {"polygon": TRIANGLE, "schedule": "mon-fri 06:00-22:00"},
            "permit": {"polygon": TRIANGLE, "schedule": "never"},
        },
        profiles={
            "shift": {"schedule": "mon-fri", "sensitivity": {"smoke": "low"}, "hazards": "smoke"},
            "cleaning": {"schedule": "fri", "sensitivity": "normal", "hazards": "flame"},
        },
    )


@pytest.mark.parametrize(
    ("time", "sensitivities", "hazards", "masks"),
    [
        ("2027-01-04 12:00", ["high", "low"], ("smoke",), {"stove", "welding"}),
        ("2027-01-08 23:00", ["normal", "normal"], ("flame", "smoke"), {"stove"}),
        ("2027-01-09 12:00", ["high", "high"], ("flame", "smoke"), {"stove"}),
        (None, ["high", "high"], ("flame", "smoke"), {"stove"}),
    ],
)
def test_resolved_settings_apply_the_safer_of_the_active_profiles(
    settings, time, sensitivities, hazards, masks
):
    resolved = settings.resolve(time and parse_time(time))
    assert [resolved.get_sensitivity(hazard) for hazard in ("flame", "smoke")] == sensitivities
    assert (resolved.hazards, set(resolved.masks)) == (hazards, masks)
    assert resolved.resolve(None) == resolved


def test_permit_activates_only_its_mask(settings):
    assert set(settings.resolve(None, {"permit"}).masks) == {"stove", "permit"}
