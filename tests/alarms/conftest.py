from contextlib import ExitStack, closing

import pytest

from tests.support.node_state_harness import NodeStateHarness


@pytest.fixture
def state_dir(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def create_harness(state_dir):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            closing(NodeStateHarness(state_dir, *args, **options))
        )


@pytest.fixture
def harness(create_harness):
    return create_harness()
