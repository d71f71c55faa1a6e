"""Messages between running tasks, and between a task and the coordinator.

Each executor has a `Post` in every process, which uses that executor's own means. A message may be
overtaken by a later one, and is lost if its mailbox is closed or its process has died. Sending
never waits for an answer, so whoever needs one sets a time limit.
"""

import itertools
import pickle
import queue
import threading
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

_local = threading.local()


class Address(NamedTuple):
    place: Hashable  # A process.
    box: int


class Post:
    """This base class reaches only the threads of its own process."""

    # About the seconds that a round trip takes, and that each further recipient adds.
    latency, overhead = 1e-4, 5e-5

    def __init__(self, place: Hashable = None) -> None:
        self.place = place
        self.boxes: dict[int, queue.Queue[bytes]] = {}
        self._numbers = itertools.count()

    def new_address(self) -> Address:
        return Address(self.place, next(self._numbers))

    def deliver(self, box: int, data: bytes) -> None:
        """Hand over a message that has arrived in this process."""
        if waiting := self.boxes.get(box):
            waiting.put(data)

    def transmit(self, address: Address, data: bytes) -> None:
        """Send a message to another process."""

    def collect(self, box: int, timeout: float) -> bytes | None:
        try:
            return self.boxes[box].get(timeout=max(timeout, 0))
        except queue.Empty:
            return None


class Mailbox:
    def __init__(self, post: Post) -> None:
        self.post, self.address = post, post.new_address()
        post.boxes[self.address.box] = queue.Queue()

    def send(self, addresses: Iterable[Address], message: Any) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        for address in addresses:
            if address.place == self.post.place:
                self.post.deliver(address.box, data)
            else:
                self.post.transmit(address, data)

    def receive(self, timeout: float = 0.0) -> Any:
        """The next message, or None if none comes in time."""
        data = self.post.collect(self.address.box, timeout)
        return None if data is None else pickle.loads(data)

    def close(self) -> None:
        self.post.boxes.pop(self.address.box, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def provide(post: Post | None) -> None:
    """An executor gives the tasks in this thread their process's post."""
    _local.post = post


def task_mailbox() -> Mailbox:
    """A new mailbox for the running task, whose executor must have a post."""
    return Mailbox(_local.post)
