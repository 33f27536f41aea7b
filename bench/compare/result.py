"""What is known of one case, and the verdict that follows."""

from dataclasses import dataclass, field

import numpy as np

from bench.compare import statistics
from bench.compare.statistics import FAIL, INCONCLUSIVE

ADDED, SKIPPED = "new", "skipped"


@dataclass
class Result:
    """`seconds`, `peak_bytes` and `compile_seconds` hold (base, new) for each pair of processes."""

    name: str
    verdict: str | None = None
    note: str = ""
    interval: statistics.Interval | None = None
    ratios: list[float] = field(default_factory=list)
    seconds: list = field(default_factory=list)
    peak_bytes: list = field(default_factory=list)
    compile_seconds: list = field(default_factory=list)

    def settle(self, verdict, note=""):
        self.verdict, self.note = verdict, note

    def settle_fault(self, base, new):
        """Settle the case if a side's reply is not ok, and say whether that was so."""
        if new.status == "unavailable" and base.status == "unavailable":
            self.settle(SKIPPED, new.value)
        elif new.status != "ok":
            self.settle(FAIL, new.value)
        elif base.status != "ok":  # To fail here would bar the change that mends it.
            self.settle(INCONCLUSIVE, f"the base cannot be timed: {base.value}")
        return self.verdict is not None

    def add_turns(self, turns):
        self.ratios.append(statistics.pair_ratio(turns))
        self.seconds.append(np.median(turns, axis=0).tolist())

    def look(self, cases, threshold, last):
        time = INCONCLUSIVE
        if len(self.ratios) > 1:
            self.interval = statistics.interval(self.ratios, cases)
            time = statistics.time_verdict(self.interval, threshold)
        memory = statistics.cost_verdict(self.peak_bytes, statistics.MEMORY_LIMIT)
        verdict = statistics.worst([time, memory])
        if verdict != INCONCLUSIVE or last:
            faults = [
                x for x, found in [("slower", time), ("more memory", memory)] if found == FAIL
            ]
            self.settle(verdict, ", ".join(faults))


def same_answer(base, new, tolerance):
    """Floats may differ by `tolerance` times their array's largest finite value."""

    def same(old, array):
        if old.shape != array.shape or not {old.dtype.kind, array.dtype.kind} <= set("fc"):
            return np.array_equal(old, array)
        largest = np.abs(old[np.isfinite(old)]).max(initial=0)
        return np.allclose(array, old, rtol=0, atol=tolerance * largest, equal_nan=True)

    return len(base) == len(new) and all(map(same, base, new, strict=True))
