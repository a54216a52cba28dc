"""The two ways in which a run goes wrong."""


class BenchError(Exception):
    """Stops the run: wrong counts, say, after which no figure can be trusted."""


class MeasurementError(BenchError):
    """Costs only the measurement under way, whose row then tells of it."""
