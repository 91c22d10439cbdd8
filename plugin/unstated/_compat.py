"""This module imports the libraries that the pip hook needs: pip's copies inside pip, and our own elsewhere."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

INSIDE_PIP = "pip._internal" in sys.modules

if TYPE_CHECKING or not INSIDE_PIP:
    import platformdirs
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.specifiers import InvalidSpecifier, SpecifierSet
    from packaging.version import InvalidVersion, Version
else:
    from pip._vendor import platformdirs
    from pip._vendor.packaging.requirements import InvalidRequirement, Requirement
    from pip._vendor.packaging.specifiers import InvalidSpecifier, SpecifierSet
    from pip._vendor.packaging.version import InvalidVersion, Version

__all__ = [
    "INSIDE_PIP",
    "InvalidRequirement",
    "InvalidSpecifier",
    "InvalidVersion",
    "Requirement",
    "SpecifierSet",
    "Version",
    "parse_toml",
    "platformdirs",
]


def parse_toml(text: str) -> dict[str, Any]:
    """Parse a TOML text. Raise ValueError, whose message gives the line, if the text is invalid."""
    if TYPE_CHECKING or not INSIDE_PIP:
        import tomli as tomllib  # reads TOML 1.1, as uv and pixi do
    elif sys.version_info >= (3, 11):
        import tomllib
    else:
        from pip._vendor import tomli as tomllib
    return tomllib.loads(text)
