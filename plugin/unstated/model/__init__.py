"""Plain values: versions, rules, tables and facts. Nothing here reads a file."""
