"""This package opens the files that a resolver has chosen as distributions, and fetches only what is read of them."""
