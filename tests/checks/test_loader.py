"""The model against the real loader."""

import random
import sys
from pathlib import Path

import pytest

from kit.libraries import assert_loader_model_agrees, ldd, make_library, modelled
from unstated.checks.loader import Loader
from unstated.facts.machine.elf import BadElf


@pytest.mark.parametrize("seed", range(20))
def test_random_layouts(tmp_path, monkeypatch, seed):
    rng, folders, made = random.Random(seed), ["a", "b", "c"], []
    for number in range(5):
        search = [
            rng.choice([f"$ORIGIN/../{f}", f"${{ORIGIN}}/../{f}", str(tmp_path / f)])
            for f in rng.sample(folders, rng.randrange(3))
        ]
        flags = [f"-Wl,--{rng.choice(['enable', 'disable'])}-new-dtags,-rpath,{':'.join(search)}"] * bool(search)
        needs = rng.sample(made, min(len(made), 2))
        copies = [
            make_library(tmp_path / f / f"lib{number}.so.1", needs, *flags)
            for f in rng.sample(folders, rng.choice([1, 2]))
        ]
        made.append(copies[0])
    if seed % 3 == 0:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "b"))
    assert_loader_model_agrees(tmp_path)


def test_a_symbol_version_that_is_missing(tmp_path):
    def versioned(folder, version):
        (tmp_path / "map").write_text(f"{version} {{ global: f; }};")
        return make_library(
            tmp_path / folder / "libv.so.1", (), f"-Wl,--version-script,{tmp_path / 'map'}", code="void f(void) {}"
        )

    old, new = versioned("old", "V_1"), versioned("new", "V_2")
    user = make_library(
        tmp_path / "user.so", [new], f"-Wl,-rpath,{old.parent}", code="void f(void); void g(void) { f(); }"
    )
    assert modelled(user) == ldd(user) == ({old}, set(), {"V_2"})


def test_pythons_own_extension_modules():
    assert_loader_model_agrees(next(Path(sys.base_prefix).glob("lib/python*/lib-dynload")))


def test_a_cut_or_foreign_file(tmp_path):
    whole = make_library(tmp_path / "whole.so").read_bytes()
    foreign = whole[:18] + bytes([whole[18] ^ 1]) + whole[19:]
    for content in [b"", b"INPUT(libc.so.6)", foreign, *(whole[:size] for size in range(4, 4000, 97))]:
        (tmp_path / "bad.so").write_bytes(content)
        with pytest.raises(BadElf):
            Loader(Path(sys.executable)).load(tmp_path / "bad.so")
