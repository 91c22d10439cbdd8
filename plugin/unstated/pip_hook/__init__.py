"""This package is the pip adapter.

It runs inside the target's pip: on Python 3.8 or later, with only pip's libraries.
"""
