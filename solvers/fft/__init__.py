"""Distributed FFTs."""
