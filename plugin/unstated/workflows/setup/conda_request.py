"""This module has moved to installers/rattler/request.py."""

from unstated.installers.rattler.request import has_private_channels

__all__ = ["has_private_channels"]
