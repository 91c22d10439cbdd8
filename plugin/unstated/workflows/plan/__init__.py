"""`unstated plan` resolves a request with the rules in force, and shows the result without installing it."""
