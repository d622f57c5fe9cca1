"""Queues, jobs and the workers that do them."""
