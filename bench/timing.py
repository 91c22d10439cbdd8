"""Compares commands in interleaved runs, by wall time, CPU time and peak memory. It needs Linux's /proc."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Collection, Mapping, NamedTuple, Sequence

HEADER = (
    "| Command | Baseline | Wall time, ratio (spread) | CPU time, ratio (spread) | Peak memory, MB |\n"
    "|---|---|---|---|---|"
)


class Side(NamedTuple):
    """A side is one of the commands that are compared. `prepare` is called before each run, and is not timed."""

    argv: Sequence[object]
    variables: Mapping[str, str] = {}
    prepare: Callable[[], object] = lambda: None
    statuses: Collection[int] = (0,)


class Cost(NamedTuple):
    """A cost holds the seconds that each run of one side took, and the peak memory of one further run."""

    wall: list[float]
    cpu: list[float]
    megabytes: float


def run(side: Side, watch: Callable[[int], None] = lambda pid: None) -> tuple[float, float]:
    """Run a side once, and return its wall time and its CPU time, children included."""
    side.prepare()
    variables = {**os.environ, **side.variables}
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, side.argv)], env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        watch(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in side.statuses:
            output.seek(0)
            raise SystemExit(f"{side.argv} exited with {process.returncode}:\n{output.read().decode()[-3000:]}")
    return wall, usage.ru_utime + usage.ru_stime


def peak_memory(side: Side) -> float:
    """Return the most that a side's processes held at one time, in MB. Sampling slows a run, so it has its own."""
    samples = [0.0]

    def watch(pid: int) -> None:
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            samples.append(_resident(pid))
            time.sleep(0.002)

    run(side, watch)
    return max(samples)


def _resident(pid: int, of_parent: str = "") -> float:
    """Return the MB that a process and its descendants hold. Pages that they share count for each.

    A child that has yet to start its program still shows its parent's memory, and is left out.
    """
    total = 0.0
    with suppress(OSError):
        sizes = Path(f"/proc/{pid}/statm").read_text()
        total += int(sizes.split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20 if sizes != of_parent else 0
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_resident(int(child), sizes) for child in listing.read_text().split())
    return total


def measure(sides: Sequence[Side], rounds: int, warm_ups: int = 1) -> list[Cost]:
    """Run every side once in each round, in an order that rotates. One run before those gives the memory."""
    for _ in range(warm_ups):
        for side in sides:
            run(side)
    costs = [Cost([], [], peak_memory(side)) for side in sides]
    for number in range(rounds):
        for place in range(len(sides)):
            turn = (number + place) % len(sides)
            wall, cpu = run(sides[turn])
            costs[turn].wall.append(wall)
            costs[turn].cpu.append(cpu)
    return costs


def ratio(ours: Sequence[float], baseline: Sequence[float]) -> str:
    """Return the median of the rounds' ratios, and their spread: the quartiles, or under eight rounds the extremes."""
    ratios = [one / other for one, other in zip(ours, baseline)]
    low, *_, high = statistics.quantiles(ratios, n=4) if len(ratios) >= 8 else sorted(ratios * 2)
    digits = 3 if len(ratios) >= 100 else 2
    return f"{statistics.median(ratios):.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def row(name: str, ours: Cost, baseline: Cost) -> str:
    """Return a row of the table under HEADER. The memory is the baseline's, and then ours."""
    seconds = statistics.median(baseline.wall)
    took = f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    memory = f"{baseline.megabytes:.0f}, {ours.megabytes:.0f}"
    return f"| {name} | {took} | {ratio(ours.wall, baseline.wall)} | {ratio(ours.cpu, baseline.cpu)} | {memory} |"
