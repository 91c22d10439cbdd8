"""`unstated setup` makes an environment that runs a project, and a lock that rebuilds that environment."""
