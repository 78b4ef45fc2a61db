"""Answers that are kept for a preview, in which nothing is written. So they can be asked for ahead, and all at once."""

import json
import threading
from collections.abc import Callable, Hashable
from typing import Any


class Snapshot:
    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._answers: dict[Hashable, str] = {}

    def answer(self, question: Hashable, ask: Callable[[], Any]) -> Any:
        """A copy of the first answer. A failure is not kept."""
        with self._locks.setdefault(question, threading.Lock()):
            if question not in self._answers:
                self._answers[question] = json.dumps(ask())
        return json.loads(self._answers[question])
