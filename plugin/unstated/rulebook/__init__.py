"""This package reads rule files and tables into the model."""

from unstated.rulebook.book import Rulebook

__all__ = ["Rulebook"]
