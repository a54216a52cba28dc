"""Runs the benchmark's sections and prints its table."""
