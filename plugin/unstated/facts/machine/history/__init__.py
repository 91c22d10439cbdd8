"""This package keeps an environment's history. `reading` gives its entries, and `recording` adds one."""
