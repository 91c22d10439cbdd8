"""This package is `unstated history` and `unstated rollback`."""
