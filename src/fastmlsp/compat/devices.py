"""Lets the drop-ins take arrays that are on a GPU, and answer in the same library."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastmlsp._compute.cuda.arrays import DeviceArray, is_on_device, like, on_device_of, wrap


def as_array(x: Any) -> Any:
    """`np.asarray`, except that what is on a GPU stays there."""
    return x if isinstance(x, DeviceArray) else np.asarray(x)


def _wrapped(argument: Any) -> Any:
    """Sequences may hold columns, edges, or the ends of a range as arrays of no dimension."""
    if type(argument) in (list, tuple):
        return type(argument)(map(_wrapped, argument))
    view = wrap(argument)
    return view[()] if isinstance(view, DeviceArray) and not view.ndim else view


def takes_device_arrays[Function: Callable[..., Any]](function: Function) -> Function:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        for argument in (*arguments, *keywords.values()):
            original = argument[0] if type(argument) in (list, tuple) and argument else argument
            if is_on_device(original):
                views = {name: _wrapped(value) for name, value in keywords.items()}
                with on_device_of(original):
                    return like(function(*_wrapped(arguments), **views), original)
        return function(*arguments, **keywords)

    return cast(Function, call)
