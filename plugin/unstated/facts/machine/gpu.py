"""This module finds the GPU driver and the cards, without loading CUDA into this process."""

from __future__ import annotations

import os
import re
import shutil
import sys
from functools import lru_cache
from pathlib import Path
from typing import Sequence

from unstated.base.storage import METADATA
from unstated.facts.machine.needs import host_library, output_of
from unstated.model.architectures import in_order, is_amd
from unstated.model.cuda import CudaTables
from unstated.model.facts import Gpu
from unstated.model.versions import parse_version
from unstated.rulebook import Rulebook

WSL = Path("/usr/lib/wsl/lib")  # not on root's PATH


@lru_cache(maxsize=8)
def find_gpu(book: Rulebook, *, is_here: bool = True) -> Gpu | None:
    """Return the NVIDIA driver and cards to plan for, or None if there is no usable driver.

    The settings go first. What they leave open is read from this machine, if the plan is for this machine (`is_here`).
    """
    cuda = book.settings.cuda or os.environ.get("CONDA_OVERRIDE_CUDA")
    cards = book.settings.gpu
    told = named_gpu(cuda, cards, book.cuda)
    if (cuda is not None or cards) and (not told or not is_here or (cuda and cards)):
        return told
    found = _installed_gpu(book.cuda, all_cards=bool(cards))
    if not told or not found:
        return told or found
    return Gpu(cuda or found.cuda, told.cards or found.cards)


def named_gpu(cuda: str | None, cards: str | None, tables: CudaTables) -> Gpu | None:
    """Return the GPU that the user's settings name, or None if they name none or switch CUDA off.

    Where only cards are named, the driver is taken to be the newest that supports all of them.
    """
    named = in_order(re.findall(r"\d+\.\d", cards or ""))
    has_driver = bool(named) if cuda is None else cuda[:1].isdigit()
    if (cards and not named) or not has_driver:
        return None
    return Gpu(cuda or tables.newest_cuda_for(named[0]), named)


@lru_cache(maxsize=8)
def find_amd_cards(book: Rulebook) -> tuple[str, ...]:
    """Return the AMD cards that the settings name, or else those that ROCm lists.

    The kernel's driver is no sign of a usable card, since any laptop with AMD graphics has it.
    """
    settings = book.settings
    if settings.gpu:
        return in_order(filter(is_amd, re.findall(r"\w+", settings.gpu)))
    if settings.cuda or sys.platform != "linux" or find_gpu(book):
        return ()
    path = os.pathsep.join([*os.get_exec_path(), os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "bin")])
    program = shutil.which("rocminfo", path=path) or shutil.which("rocm_agent_enumerator", path=path)
    listed = re.findall(r"^\s*(?:Name:\s+)?(gfx[1-9][\da-f]+)\s*$", output_of(program) if program else "", re.M)
    return in_order(listed)


def _installed_gpu(tables: CudaTables, *, all_cards: bool) -> Gpu | None:
    """Return this machine's driver and visible cards, by nvidia-smi or else by libcuda.

    The kernel's driver does not count: a container that was given no GPU sees it, but has neither of those two.
    """
    smi = shutil.which("nvidia-smi", path=os.pathsep.join([*os.get_exec_path(), str(WSL)]))
    listing = output_of(smi, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader") if smi else ""
    rows = re.findall(r"^(\d+\.[\d.]+), *(\d+\.\d+)", listing, re.MULTILINE)
    # The banner is libcuda's word, so it counts forward compatibility in.
    banner = re.search(r"CUDA (?:UMD )?Version *: *(\d+\.\d+)", output_of(smi) if smi and listing else "")
    if not smi or not rows:
        return _ask_libcuda() or (Gpu(banner[1]) if banner else None)
    driver, _ = rows[0]
    system = "windows" if os.name == "nt" else "linux"
    cuda = banner[1] if banner else tables.cuda_for_driver(driver, system)
    cards = [card for _, card in rows]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and not all_cards:
        asked = _ask_libcuda() if len(set(cards)) > 1 else None  # CUDA numbers the fastest card first
        cards = list(asked.cards) if asked else _visible(visible, cards, smi)
    return Gpu(cuda, in_order(cards)) if cuda and cards else None


def _visible(variable: str, cards: Sequence[str], smi: str) -> list[str]:
    """Return the cards that a value of CUDA_VISIBLE_DEVICES selects.

    Each entry is a number or the start of a UUID. CUDA stops at the first entry that names no card.
    """
    listing = output_of(smi, "--query-gpu=uuid", "--format=csv,noheader") if "GPU-" in variable else ""
    found: list[str] = []
    for entry in map(str.strip, variable.split(",")):
        if entry.startswith("MIG-"):  # a slice of one of them
            return list(cards)
        by_uuid = [card for uuid, card in zip(listing.split(), cards) if entry and uuid.startswith(entry)]
        named = cards[int(entry) :][:1] if entry.isdecimal() else by_uuid
        if not named:
            break
        found += named
    return found


def _ask_libcuda() -> Gpu | None:
    library = host_library(["libcuda.so.1"])
    script = METADATA / "scripts" / "cuda_devices.py"
    answer = output_of(sys.executable, "-I", "-S", str(script), str(library)) if library else ""
    cuda, *cards = answer.split() or [""]
    return Gpu(cuda, in_order(cards)) if cards and parse_version(cuda).major else None
