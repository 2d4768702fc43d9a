"""The daemon's processes: the supervisor, its workers, and the messages between them."""
