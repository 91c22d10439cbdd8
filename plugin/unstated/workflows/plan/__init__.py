"""Resolves a request with the rules in force, installing nothing, and shows the plan."""
