"""The compiler flags of a conda Python whose path has a space."""

import runpy
import shlex

from kit.packages import write_files
from unstated.executor.python_flags import escape_prefix_in_flags


def test_the_prefix_stays_one_word_in_flags_and_is_unchanged_as_a_path(tmp_path):
    prefix = tmp_path / "Ann's paper"
    settings = {"CFLAGS": f"-O2 -isystem {prefix}/include", "LIBDIR": f"{prefix}/lib", "SIZEOF_INT": 4}
    name = "lib/python3.10/_sysconfigdata__linux.py"
    write_files(prefix, {name: f"# generated\nbuild_time_vars = {settings!r}\n"})
    for _ in range(2):
        escape_prefix_in_flags(prefix)
        found = runpy.run_path(str(prefix / name))["build_time_vars"]
        assert shlex.split(found["CFLAGS"]) == ["-O2", "-isystem", f"{prefix}/include"]
        assert {**found, "CFLAGS": ""} == {**settings, "CFLAGS": ""}
