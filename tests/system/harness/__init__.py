"""Starts real programs on loopback for the system tests."""
