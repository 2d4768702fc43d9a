"""One camera on stream time. No socket, clock or thread."""
