"""Loads and runs models: backends, provider selection, batching and self-tests."""
