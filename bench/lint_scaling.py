"""This script times lint on ten times as many packages: `./dev python bench/lint_scaling.py [PACKAGES]`.

Real packages differ too much in size to show growth, so these are generated, all alike, and served from loopback.
Each has 30 modules, requires one earlier package, and imports a name from it. The figures are medians of three runs.
"""

from __future__ import annotations

import argparse
import hashlib
import statistics
import tempfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Sequence

import lint_speed
from lint_speed import Cost

MODULES = 30
FUNCTIONS = 40
RUNS = 3


class QuietHandler(SimpleHTTPRequestHandler):
    """This handler serves a folder, and logs nothing."""

    def log_message(self, *arguments: object) -> None:
        """Drop the message."""


def publish(index: Path, number: int) -> None:
    """Write one package's wheel and its page into a simple index."""
    name = f"package{number}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    source = "".join(f"def function{count}(value):\n    return value + {number}\n" for count in range(FUNCTIONS))
    if number:
        metadata += f"Requires-Dist: package{number // 2}\n"
        source = f"from package{number // 2}.module0 import function0 as earlier\n{source}"
    members = {f"{name}/module{count}.py": source for count in range(MODULES)}
    members[f"{name}/__init__.py"] = "".join(f"from . import module{count}\n" for count in range(MODULES))
    members[f"{name}-1.0.dist-info/METADATA"] = metadata
    members[f"{name}-1.0.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = f"{name}-1.0.dist-info/RECORD"
    members[record] = "".join(f"{path},,\n" for path in [*members, record])
    wheel = index / name / f"{name}-1.0-py3-none-any.whl"
    wheel.parent.mkdir()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in members.items():
            archive.writestr(path, text)
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    wheel.with_name("index.html").write_text(f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>')


def costs(url: str, packages: int) -> dict[str, list[Cost]]:
    """Lint a file of that many packages, with an empty cache and then a warm one."""
    found: dict[str, list[Cost]] = {"empty": [], "warm": []}
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "requirements.txt").write_text("".join(f"package{number}\n" for number in range(packages)))
            for runs in found.values():
                runs.append(lint_speed.lint(Path(folder), "requirements.txt", {"PIP_INDEX_URL": url}))
    return found


def cells(few: Sequence[float], many: Sequence[float], form: str) -> list[str]:
    """Return the medians of two series, and their ratio."""
    low, high = statistics.median(few), statistics.median(many)
    return [form.format(low), form.format(high), f"{high / low:.1f}"]


def main() -> None:
    """Print the time and memory at both sizes, with their ratios."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="?", type=int, default=50, metavar="PACKAGES", help="default: 50")
    packages = parser.parse_args().packages
    lint_speed.compile_plugin()
    with tempfile.TemporaryDirectory() as index:
        for number in range(10 * packages):
            publish(Path(index), number)
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=index)) as server:
            server.socket.listen(128)  # the default queue of 5 would stall parallel requests
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}/"
            few = costs(url, packages)
            many = costs(url, 10 * packages)
            server.shutdown()
    print(f"| Cache | {packages} packages | {10 * packages} | Ratio | Memory, {packages} | {10 * packages} | Ratio |")
    print("|---" * 7 + "|")
    for cache in few:
        times = cells([cost.seconds for cost in few[cache]], [cost.seconds for cost in many[cache]], "{:.2f} s")
        memory = cells([c.memory / 1e6 for c in few[cache]], [c.memory / 1e6 for c in many[cache]], "{:.0f} MB")
        print(f"| {' | '.join([cache, *times, *memory])} |")


if __name__ == "__main__":
    main()
