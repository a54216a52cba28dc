"""A question that a job has put to someone."""

from ._context import Block
from ._guard import guarded
from ._reporter import emit


class Question(Block):
    """Made by `Job.ask`, or from its id in the process that hears the answer. What is sent in its
    `with` block is the question, and so not the job's result."""

    def __init__(self, id: str) -> None:
        self.id = id

    @guarded
    def answered(self) -> None:
        """The answer exists. It is owed to the job that asked, until that has `received` it."""
        emit("job_finished", self.id, {"kind": "question"})
