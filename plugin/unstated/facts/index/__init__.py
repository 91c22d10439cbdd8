"""This package reads Python package indexes, and reaches them as the user's pip would."""
