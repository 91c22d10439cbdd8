"""`unstated setup`: from a project's folder to an environment that runs it."""
