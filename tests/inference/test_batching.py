import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firewatchd.inference.batching import (
    BATCH_DEADLINE_SECONDS,
    InferenceRequest,
    RequestBatcher,
    run_request_group,
)


class SumSession:
    def __init__(self):
        self.batch_shapes = []

    def run_batch(self, batch):
        self.batch_shapes.append(batch.shape)
        return [batch.sum(axis=1), -batch]


def create_request(client, session, shape=(1, 4), received_at=0.0):
    batch = np.arange(np.prod(shape)).reshape(shape) + 100 * client
    return InferenceRequest(client, session, batch, received_at)


def test_request_waits_for_others_until_its_deadline():
    batcher, session = RequestBatcher(), SumSession()
    batcher.add_request(create_request(1, session))
    batcher.add_request(create_request(2, session, received_at=0.002))
    assert not batcher.pop_ready_group(0.002, client_count=3)
    assert batcher.get_next_deadline() == BATCH_DEADLINE_SECONDS
    run_request_group(batcher.pop_ready_group(BATCH_DEADLINE_SECONDS, client_count=3))
    assert session.batch_shapes == [(2, 4)] and batcher.get_next_deadline() is None


def test_group_runs_at_once_when_it_is_full_or_every_client_waits():
    batcher, session = RequestBatcher(max_batch_size=4), SumSession()
    batcher.add_request(create_request(1, session))
    assert batcher.pop_ready_group(0.0, client_count=1)
    batcher.add_request(create_request(1, session, shape=(4, 4)))
    assert batcher.pop_ready_group(0.0, client_count=2)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, 5), st.integers(1, 3)), min_size=1))
def test_each_client_gets_its_own_rows_from_one_run_per_session_and_shape(specs):
    batcher, sessions = RequestBatcher(), [SumSession(), SumSession()]
    for client, (session_index, *shape) in enumerate(specs):
        batcher.add_request(create_request(client, sessions[session_index], shape))
    answered_clients = []
    while group := batcher.pop_ready_group(1.0, len(specs)):
        for request, (sums, negated) in zip(group, run_request_group(group), strict=True):
            assert np.array_equal(sums, request.batch.sum(axis=1))
            assert np.array_equal(negated, -request.batch)
            answered_clients.append(request.client)
    assert sorted(answered_clients) == list(range(len(specs)))
    run_count = sum(len(session.batch_shapes) for session in sessions)
    assert run_count == len({(session_index, width) for session_index, _, width in specs})
