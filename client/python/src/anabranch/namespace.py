"""What the handles of one client share within a namespace, so that their calls travel together."""

from .jobs.coalesce import Enqueues, Finishes, Renewals
from .producer.pipeline import Pipeline
from .transport.caller import Caller
from .transport.home import Home


class Senders:
    """Those of one namespace on one event loop."""

    def __init__(self, caller: Caller, home: Home) -> None:
        self.appends = Pipeline(caller.connection, caller.namespace, home)
        self.enqueues = Enqueues(caller, home)
        self.renewals = Renewals(caller, home)
        self.finishes = Finishes(caller, home)


class Namespace(Caller):
    @property
    def senders(self) -> Senders:
        """Those of the running event loop."""
        home = self.connection.home()
        senders: Senders | None = home.by_namespace.get(self)
        if senders is None:
            # They get a caller of their own, so that they do not keep this key alive.
            caller = Caller(self.connection, self.namespace)
            senders = home.by_namespace[self] = Senders(caller, home)
        return senders
