"""Profilers: the interface, how they are found and combined, and one file for each back end."""
