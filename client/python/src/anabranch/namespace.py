"""What the handles of one client share within a namespace, so that their calls travel together."""

from .jobs.coalesce import Enqueues, Finishes, Renewals
from .producer.pipeline import Pipeline
from .transport.caller import Caller
from .transport.connection import Connection


class Namespace(Caller):
    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection, name)
        caller = Caller(connection, name)
        self.appends = Pipeline(connection, name)
        self.enqueues = Enqueues(caller)
        self.renewals = Renewals(caller)
        self.finishes = Finishes(caller)
