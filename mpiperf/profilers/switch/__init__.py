"""Preloaded libraries that find a program's steps, and switch another tool on and off."""
