import os

import pytest

from firewatchd.daemon.ipc.channel import Channel, create_fd_pair
from firewatchd.daemon.ipc.shared_frame import create_shared_memory


def test_full_socket_never_blocks_and_messages_keep_their_order_and_fds():
    sender, receiver = (Channel(fd, blocking=False) for fd in create_fd_pair())
    for number in range(20):
        fd = create_shared_memory()
        os.ftruncate(fd, number)
        is_sent = sender.send((number, bytes(100_000)), fd)
    assert not is_sent
    received = []
    while len(received) < 20:
        sender.flush()
        for number, _ in receiver.receive():
            with os.fdopen(receiver.take_fd()) as file:
                received.append((number, os.fstat(file.fileno()).st_size))
    assert received == [(number, number) for number in range(20)]
    sender.close()
    with pytest.raises(EOFError):
        receiver.receive()
    receiver.close()
