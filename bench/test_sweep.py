"""The sweep runs, agrees with its peers, and leaves no public method out."""

import inspect
import sys

import numpy as np
import pytest

import fastmlsp
from bench.case import OURS
from bench.sweep.inputs import Shape
from bench.sweep.run import agree, sweep

UNTIMED = {"config", "get_config", "set_config", "warmup"}


def public_functions():
    for name in set(fastmlsp.__all__) - UNTIMED:
        thing = getattr(fastmlsp, name)
        members = inspect.getmembers_static(thing) if inspect.isclass(thing) else [(name, thing)]
        for own_name, member in members:
            function = inspect.unwrap(member) if inspect.isfunction(member) else None
            if function and function.__module__.startswith("fastmlsp") and own_name[0] != "_":
                yield function


@pytest.mark.filterwarnings("ignore")
def test_the_sweep_calls_every_public_method(request, monkeypatch):
    if not request.config.getoption("--tiny"):
        pytest.skip("a check of the sweep, not a benchmark")
    monkeypatch.setattr("bench.sweep.run.SECONDS", 0)
    monkeypatch.setattr("bench.sweep.run.SPINNING", 0)
    called = set()
    for job in sweep("", {"small": Shape(rows=300, columns=3)}):
        assert job["agrees"] is not False, job

    def ours_alone(preparations, **_):
        preparations[OURS]()()
        return {}

    monkeypatch.setattr("bench.sweep.run.measured", ours_alone)
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        list(sweep("", {"small": Shape(rows=300, columns=3)}))
    finally:
        sys.setprofile(None)
    assert {x.__qualname__ for x in public_functions() if x.__code__ not in called} == set()


def test_other_answers_do_not_agree():
    values = np.linspace(1, 2, 5000)
    assert agree(values, -values.astype(np.float32))
    assert agree(values, values * 1.05) is False
    assert agree(np.arange(5000) % 3, np.arange(5000) % 2) is False
    assert agree(fastmlsp.PCA(), values) is None
