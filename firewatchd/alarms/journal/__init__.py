"""Durable storage of events, latches and outbox cursors."""
