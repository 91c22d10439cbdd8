"""Python package indexes, reached as the user's pip would reach them."""
