"""A lock for each estimator, kept outside it so that copies and forked processes get their own."""

import os
import threading
import weakref
from typing import Any

_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def lock_of(owner: Any) -> threading.RLock:
    return _locks.get(owner) or _locks.setdefault(owner, threading.RLock())
