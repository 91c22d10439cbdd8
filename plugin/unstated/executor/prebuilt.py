"""This module finds a vendor's wheel that was built for the installed torch, which saves a source build."""

from __future__ import annotations

from urllib.parse import unquote

from unstated.executor.toolchain import switched_by_user
from unstated.facts.index.client import Unreachable
from unstated.facts.index.files import File, releases
from unstated.installers.session import Session
from unstated.model.cuda import CPU, variant_for
from unstated.model.facts import Package
from unstated.model.versions import contains, minor, parse_version
from unstated.planner.cuda.vendors import unreachable


def vendor_wheel(session: Session, package: Package) -> File | None:
    """Return the vendor's wheel of a package, or None if the vendor has none that fits or can't be asked."""
    facts, tables = session.snapshot.facts, session.book.cuda
    vendor = tables.index_of(package.name)
    leader = facts.packages.get(vendor.follows) if vendor else None
    if not vendor or not leader or not leader.is_wheel or not facts.python:  # conda's torch has another C++ ABI
        return None
    if tables.is_foreign(leader) or switched_by_user(session):
        return None
    build = tables.build_of(leader, facts.platform)
    index = session.index
    variant = variant_for(build.cuda) if build else CPU
    has_new_abi = contains(f">={vendor.cxx11_abi_from or 0}", leader.version)
    try:
        address = index.vendors(session.book.settings.mirrors).address(
            vendor,
            variant,
            package=package.name,
            version=parse_version(package.version).public,
            python_tag=f"cp{minor(facts.python).replace('.', '')}",
            abi=str(has_new_abi or f"{minor(leader.version)}+{variant}" in vendor.cxx11_abi_early).upper(),
            **{vendor.follows: minor(leader.version)},
        )
        if not address:
            return None
        if vendor.kind == "file":
            files = [File(unquote(address.rpartition("/")[2]), address)] if build and index.exists(address) else []
        else:
            files = index.files_at([address], package.name)
    except Unreachable as error:
        session.console.warn(unreachable(vendor, error))
        return None
    same = f"=={parse_version(package.version).public}"
    return next((file for file in releases(files, facts.platform, facts.python, same) if file.is_wheel), None)
