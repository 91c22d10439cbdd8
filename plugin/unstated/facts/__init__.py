"""This package reads facts for the planner and the checks: from this machine, from indexes and from projects' files."""
