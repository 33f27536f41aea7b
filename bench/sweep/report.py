"""The sweep's page: `python -m bench.sweep.report PAGE RESULTS [RESULTS ON AVX2]`."""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from bench.case import OURS, REFERENCE
from bench.report import rewrite, shown_time

NOTICEABLE = 1e-3
GROWTH = [
    ("plain", "3e6 rows", 1),
    ("3e6 rows", "1.2e7 rows", 1),
    ("1 column", "1e8 rows", 1),
    ("plain", "37 columns", (37 / 7) ** 2),
    ("37 columns", "301 columns", (301 / 37) ** 2),
    ("plain", "1,000 classes", 1000 / 3),
]
"""Two inputs, and how much more work a row of the second is: by pairs of columns, or by classes."""
SHOWN_GROWTHS = 3


class Comparison(NamedTuple):
    speed_up: float
    job: str
    input: str
    seconds: float
    rival: str

    @property
    def is_lost(self):
        return self.speed_up < 1 and self.seconds > NOTICEABLE


def _comparisons(results, is_rival):
    """Each result that has such a contender, against the fastest of them."""
    for result in results:
        others = {
            name: x for name, x in result["seconds"].items() if name != OURS and is_rival(name)
        }
        if others:
            rival, ours = min(others, key=others.get), result["seconds"][OURS]
            yield Comparison(others[rival] / ours, result["job"], result["input"], ours, rival)


def _grouped(comparisons, key):
    groups = defaultdict(list)
    for comparison in comparisons:
        groups[getattr(comparison, key)].append(comparison)
    return groups


def _table(header, rows):
    return [
        "",
        f"| {' | '.join(header)} |",
        "|---" * len(header) + "|",
        *(f"| {' | '.join(x)} |" for x in rows),
        "",
    ]


def _losses(title, comparisons, left_out=()):
    lost = sorted(x for x in comparisons if x.is_lost and x[1:3] not in left_out)
    rows = [
        (
            job,
            ", ".join(dict.fromkeys(x.rival for x in own)),
            "; ".join(f"{x.input} {x.speed_up:.2f}× ({shown_time(x.seconds)})" for x in own),
        )
        for job, own in _grouped(lost, "job").items()
    ]
    count = f"{len(lost)} of {len(comparisons):,} cases take over 1 ms and are slower."
    return [
        f"## {title}",
        "",
        count,
        *_table(["Method", "Against", "Input, speed-up (our time)"], rows),
    ]


def _by_input(comparisons):
    rows = [
        (
            on,
            str(len(own)),
            f"{statistics.median(x.speed_up for x in own):.1f}×",
            f"{min(own).speed_up:.2f}×",
        )
        for on, own in _grouped(comparisons, "input").items()
    ]
    header = ["Input", "Cases", "Median speed-up over the best peer", "Least, at any duration"]
    return ["## By input", *_table(header, rows)]


def _growth(results):
    per_row = {(x["job"], x["input"]): x["seconds"][OURS] / x["rows"] for x in results}
    rows = []
    for small, large, work in GROWTH:
        jobs = [job for job, on in per_row if on == large and (job, small) in per_row]
        ratios = sorted((per_row[job, large] / per_row[job, small], job) for job in jobs)
        if ratios:
            most = "; ".join(f"{job} {x:.1f}×" for x, job in ratios[::-1][:SHOWN_GROWTHS])
            median = statistics.median(x for x, _ in ratios)
            rows.append((small, large, f"{work:.0f}×", str(len(ratios)), f"{median:.1f}×", most))
    header = ["From", "To", "Work", "Jobs", "Median", "Most"]
    legend = (
        "How our time for each row changes. Its work grows with pairs of columns, or with classes."
    )
    return ["## Growth", "", legend, *_table(header, rows)]


def _answers(results):
    verdicts = [x for x in results if x["agrees"] is not None]
    differing = [f"{x['job']} on {x['input']}" for x in verdicts if not x["agrees"]]
    agreeing = (
        f"{len(verdicts) - len(differing):,} of the {len(verdicts):,} answers that can be compared"
    )
    listed = f" The others: {'; '.join(differing)}." * bool(differing)
    return ["## Answers", "", f"{agreeing} agree with a peer's or the reference's.{listed}", ""]


def tables(results):
    peers = list(_comparisons(results, lambda name: name != REFERENCE))
    references = list(_comparisons(results, lambda name: name == REFERENCE))
    lost_to_peers = {x[1:3] for x in peers if x.is_lost}
    sections = [
        _losses("Lost to a peer", peers),
        _losses("Lost to plain NumPy alone", references, lost_to_peers),
        _by_input(peers),
        _growth(results),
        _answers(results),
    ]
    return "\n".join(["", *(line for section in sections for line in section)])


def main(page, native, avx2=None):
    results = json.loads(Path(native).read_text())
    if avx2:
        results += [
            x | {"input": f"{x['input']} on AVX2"} for x in json.loads(Path(avx2).read_text())
        ]
    rewrite(page, tables(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
