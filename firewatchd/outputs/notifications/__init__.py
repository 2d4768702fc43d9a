"""Notifications through Apprise, and webhooks. Each destination reads its own outbox cursor."""
