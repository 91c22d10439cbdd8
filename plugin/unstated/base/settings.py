"""This module reads the settings: UNSTATED_* variables, then .condarc under `plugins:`, then the user's config file."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path
from typing import Any, Literal, Mapping, NamedTuple, cast, get_args

from unstated import SETTINGS
from unstated._compat import INSIDE_PIP, parse_toml, platformdirs
from unstated.base.errors import InputError
from unstated.base.storage import PACKAGE, read_text

# What our processes tell each other. None is a setting of the user's.
TOOL_PYTHON = "UNSTATED_TOOL_PYTHON"  # tells a hooked pip which Python has our dependencies
NESTED = "UNSTATED_LOCK_HELD"  # the lock that the parent holds
HANDOFF = "UNSTATED_HANDOFF"  # what a hooked pip has installed
UNREQUESTED = "UNSTATED_UNREQUESTED"  # only the packages that it lists, or that were so before, count as asked for
RECORDING = "UNSTATED_RECORDING"  # the file of the command that is being recorded in the history, by prefix
BUILD_RECIPE = "UNSTATED_BUILD_RECIPE"  # for the pip that builds one package for us
WHEELHOUSE = "UNSTATED_FROM_WHEELHOUSE"  # the folder that stands in for every index and channel
WITHOUT_RULES = {"UNSTATED_OFF": "1"}

# Each is a pattern, and what it admits in words.
CUDA_FORMAT = r"none|\d+(\.\d+)*", "a version such as 12.4, or none"
GPU_FORMAT = (
    r"none|(\d\d?\.\d(\+PTX)?([,; ]+|$))+|(gfx[\da-f]+([,; ]+|$))+",
    "compute capabilities such as 8.0,9.0, AMD architectures such as gfx90a, or none",
)

DOWNLOAD_LIMIT = 8 * 10**9  # above a whole torch stack, for a server that gives no parts of files
CACHE_LIMIT = 2 * 10**9
_UNITS = {"": 10**6, "k": 10**3, "m": 10**6, "g": 10**9}

Consent = Literal["auto", "ask", "never"]


class Settings(NamedTuple):
    """This class holds the user's settings, with every source merged and the defaults filled in."""

    off: bool
    skip: frozenset[str]
    rules: tuple[Path, ...]
    shipped_rules: bool
    infer: bool
    steps: Consent  # whether a rule's steps may be run
    patience: float  # seconds that a step or a build may stay silent
    cuda: str | None
    cache_dir: Path
    mirrors: Mapping[str, str]
    verify: bool = True
    strict: bool = False
    gpu: str | None = None
    system: Consent = "ask"  # whether conda-forge's libraries and programs may go into a side prefix
    rules_source: str = ""  # for `rules update`
    allow_hosts: tuple[str, ...] = ()  # those that `lint` may contact although only a linted file names them
    download_limit: int = DOWNLOAD_LIMIT  # the bytes of packages that one run of `lint` may fetch
    cache_limit: int = CACHE_LIMIT  # the bytes of packages that `lint` keeps between runs


def load_settings() -> Settings:
    """Return the settings, each from the first source that sets it.

    Raise InputError for a bad value, naming its source.
    """
    config_file = Path(platformdirs.user_config_dir("unstated", appauthor=False)) / "config.toml"
    config = _read_config(config_file)
    layers = [
        {name: (os.environ.get(f"UNSTATED_{name.upper()}"), f"UNSTATED_{name.upper()}") for name in SETTINGS},
        {name: (value, f".condarc: unstated_{name}") for name, value in read_condarc().items()},
        {name: (value, f"{config_file}: {name}") for name, value in config.items()},
    ]

    def get(name: str, allowed: str = ".*", expected: str = "", separator: str = ",") -> str:
        for layer in layers:
            value, origin = layer.get(name, (None, ""))
            text = separator.join(map(str, value)) if isinstance(value, (list, tuple)) else str(value).strip()
            if value is not None and text:
                if not re.fullmatch(allowed, text, re.IGNORECASE):
                    raise InputError(f"{origin} is {text!r}; expected {expected}")
                return text
        return ""

    def flag(name: str, default: bool) -> bool:
        text = get(name, "0|1|true|false|yes|no|on|off", "0 or 1").lower()
        return text in ("1", "true", "yes", "on") if text else default

    def consent(name: str, default: Consent) -> Consent:
        return cast(Consent, get(name, "|".join(get_args(Consent)), "auto, ask or never").lower() or default)

    def size(name: str, default: int) -> int:
        pattern = r"(\d{1,12}(?:\.\d+)?) *(?:([kmg])b?)?"
        found = re.fullmatch(pattern, get(name, pattern, "a size such as 500MB or 8GB").lower())
        return int(float(found[1]) * _UNITS[found[2] or ""]) if found else default

    folders = get("rules", separator=os.pathsep).split(os.pathsep)
    cache = get("cache_dir") or platformdirs.user_cache_dir("unstated", appauthor=False)
    return Settings(
        off=flag("off", False),
        skip=frozenset(get("skip").replace(",", " ").split()),
        rules=tuple(Path(folder).expanduser().absolute() for folder in folders if folder),
        rules_source=get("rules_source"),
        shipped_rules=flag("shipped_rules", True),
        infer=flag("infer", True),
        verify=flag("verify", True),
        strict=flag("strict", False),
        steps=consent("steps", "auto"),
        system=consent("system", "ask"),
        patience=float(get("patience", r"\d+(\.\d+)?", "a number of seconds, or 0 for no limit") or 3600),
        cuda=get("cuda", *CUDA_FORMAT).lower() or None,
        gpu=get("gpu", *GPU_FORMAT).lower() or None,
        cache_dir=Path(cache).expanduser().absolute(),
        mirrors=config.get("mirrors", {}),
        allow_hosts=tuple(get("allow_hosts").replace(",", " ").split()),
        download_limit=size("download_limit", DOWNLOAD_LIMIT),
        cache_limit=size("cache_limit", CACHE_LIMIT),
    )


def as_variables(settings: Settings) -> dict[str, str]:
    """Return the settings as environment variables, which give a child process the same settings in any folder."""
    return {
        "UNSTATED_OFF": str(int(settings.off)),
        "UNSTATED_SKIP": ",".join(sorted(settings.skip)),
        "UNSTATED_RULES": os.pathsep.join(map(str, settings.rules)),
        "UNSTATED_SHIPPED_RULES": str(int(settings.shipped_rules)),
        "UNSTATED_INFER": str(int(settings.infer)),
        "UNSTATED_VERIFY": str(int(settings.verify)),
        "UNSTATED_STRICT": str(int(settings.strict)),
        "UNSTATED_STEPS": settings.steps,
        "UNSTATED_SYSTEM": settings.system,
        "UNSTATED_PATIENCE": f"{settings.patience:f}",
        "UNSTATED_CUDA": settings.cuda or "",
        "UNSTATED_GPU": settings.gpu or "",
        "UNSTATED_CACHE_DIR": str(settings.cache_dir),
    }


def tool_python() -> str:
    """Return the Python that has our dependencies. Inside a hooked pip, this may not be the running Python."""
    return os.environ.get(TOOL_PYTHON, sys.executable) if INSIDE_PIP else sys.executable


def tool_command(module: str) -> list[str]:
    """Return a command that runs a module of ours in `tool_python`, importing nothing from the working directory."""
    script = f"import runpy, sys; sys.path = [*filter(None, sys.path), {str(PACKAGE.parent)!r}]; "
    isolated = ["-E"] if tool_python() != sys.executable else []  # PYTHONPATH is meant for the other Python
    return [tool_python(), *isolated, "-c", f"{script}runpy.run_module({module!r}, run_name='__main__')"]


def _read_config(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        config = parse_toml(text) if text else {}
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    mirrors = config.get("mirrors", {})
    if not isinstance(mirrors, dict) or not all(isinstance(url, str) for url in mirrors.values()):
        raise InputError(f"{path}: mirrors: expected a table of index names and addresses")
    return config


def _condarcs_in(*folders: str | Path | None) -> list[Path]:
    files: list[Path] = []
    for folder in (Path(each) for each in dict.fromkeys(folders) if each and os.path.isdir(each)):
        parts = os.listdir(folder / "condarc.d") if os.access(folder / "condarc.d/.", os.R_OK) else []
        names = [".condarc", "condarc", *(f"condarc.d/{n}" for n in sorted(parts) if n.endswith((".yml", ".yaml")))]
        files += [folder / name for name in names]
    return files


def condarc_files() -> list[Path]:
    """Return the files in which conda looks for its settings. A later file overrides an earlier one."""
    home = Path.home()
    tool = Path(tool_python()).parent
    system = ["C:/ProgramData/conda"] if os.name == "nt" else ["/etc/conda", "/var/lib/conda"]
    root = [os.environ["CONDA_ROOT"]] if os.environ.get("CONDA_ROOT") else [str(tool), str(tool.parent)]
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "conda")
    files = _condarcs_in(*system, *root, config, home / ".config/conda", home / ".conda")
    files += [home / ".condarc", *_condarcs_in(os.environ.get("CONDA_PREFIX"))]
    if os.environ.get("CONDARC"):
        files.append(Path(os.environ["CONDARC"]))
    return files


def read_condarc() -> dict[str, Any]:
    """Return our settings from conda's configuration files. Only the files that mention us are parsed as YAML."""
    files = [path for path in condarc_files() if "unstated_" in read_text(path)]
    if not files:
        return {}
    if INSIDE_PIP:
        from unstated.base.processes import query

        result = query(*tool_command(__name__))
        if not result:
            raise InputError(result.stderr.strip())
        return dict(json.loads(result.stdout))

    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    found: dict[str, Any] = {}
    for path in files:
        try:
            plugins = YAML(typ="safe").load(read_text(path)).get("plugins") or {}
            found.update({name: plugins[f"unstated_{name}"] for name in SETTINGS if f"unstated_{name}" in plugins})
        except (YAMLError, AttributeError, TypeError) as error:
            raise InputError(f"{path}: {error}") from None
    return found


if __name__ == "__main__":
    try:
        print(json.dumps(read_condarc(), default=str))
    except InputError as error:
        sys.exit(str(error))
