"""The pip adapter. It runs inside the target's pip: Python 3.8 or later, with no library but pip's own."""
