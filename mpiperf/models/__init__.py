"""Models: pure functions from tables to tables."""
