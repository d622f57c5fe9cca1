"""Reaching a server: channels, tokens, retries, and what a failure means."""
