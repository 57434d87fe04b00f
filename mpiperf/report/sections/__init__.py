"""A module for each question of a report, which puts an analysis into words and figures."""
