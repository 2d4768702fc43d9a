"""Code that runs in worker processes. The supervisor imports none of it."""
