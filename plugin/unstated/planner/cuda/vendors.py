"""This module decides whether a vendor's own index may be asked, and at which address."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from unstated.model.cuda import cuda_in
from unstated.model.cuda_rows import VendorIndex


class Vendors(NamedTuple):
    """These settings of the user's decide whether a vendor's index may be asked."""

    mirrors: Mapping[str, str]
    no_index: bool
    default_index: bool  # the user has set no index of their own

    def address(self, index: VendorIndex, variant: str, **fields: object) -> str | None:
        """Return the address of a vendor's page, or None if that page may not be asked.

        It may not under --no-index, nor where the user has set an index of their own and no mirror for the vendor.
        """
        if self.no_index or not (self.default_index or index.name in self.mirrors):
            return None
        address = index.address(self.mirrors, variant=variant, cuda_major=cuda_in(variant).partition(".")[0], **fields)
        return f"{address.rstrip('/')}/{fields['package']}/" if index.kind == "simple" else address


def unreachable(index: VendorIndex, cause: object) -> str:
    """Return the warning for a vendor index that could not be read."""
    return f"going on without the {index.name} index: {cause}. A mirror can be set under [mirrors] in the config file."
