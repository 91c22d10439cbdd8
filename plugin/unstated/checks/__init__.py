"""Reads installed files, running none of them, for needs that no rule states."""
