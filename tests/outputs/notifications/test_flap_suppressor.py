from hypothesis import given, settings
from hypothesis import strategies as st

from firewatchd.alarms.payloads import Event
from firewatchd.outputs.notifications.flap_suppressor import MAX_SUMMARY_SECONDS, FlapSuppressor


def alternate_events(gaps_seconds):
    """Yields the time and the event of alternating faults and restores."""
    now = 0.0
    for index, gap_seconds in enumerate(gaps_seconds):
        now += gap_seconds
        yield now, Event.create("restore" if index % 2 else "fault", "dock", reason="no_frames")


def test_an_hour_of_flapping_sends_a_few_summaries():
    suppressor, sent = FlapSuppressor(), []
    for now, event in alternate_events([7] * 514):
        sent += [*suppressor.collect_summaries(now), suppressor.filter_event(event, now)]
    sent = [*filter(None, sent), *suppressor.collect_summaries(3600 + MAX_SUMMARY_SECONDS)]

    assert [event.detail for event in sent[:4]] == [None] * 4
    assert sent[4].detail == "flapping: 3 faults so far."
    assert len(sent) < 20
    assert (sent[-1].type, sent[-1].flap_count) == ("restore", 257)


def test_flapping_affects_no_other_camera_and_no_alarm():
    suppressor = FlapSuppressor()
    for now, event in alternate_events([1] * 9):
        suppressor.filter_event(event, now)
    for event in (Event.create("fault", "yard"), Event.create("alarm", "dock")):
        assert suppressor.filter_event(event, 10) is event


@settings(max_examples=50)
@given(st.lists(st.sampled_from([1, 20, 90, 400, 2000]), min_size=1, max_size=40))
def test_receiver_never_shows_a_faulted_camera_as_restored(gaps_seconds):
    suppressor, shown_type = FlapSuppressor(), None
    for now, event in alternate_events(gaps_seconds):
        for sent in filter(
            None, [*suppressor.collect_summaries(now), suppressor.filter_event(event, now)]
        ):
            shown_type = sent.type
        assert shown_type == "fault" or event.type == "restore"
    summaries = suppressor.collect_summaries(now + MAX_SUMMARY_SECONDS)
    assert (summaries[-1].type if summaries else shown_type) == event.type
