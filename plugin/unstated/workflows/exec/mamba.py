"""This module has moved to installers/conda/mamba.py."""

from unstated.installers.conda.mamba import Mamba

__all__ = ["Mamba"]
