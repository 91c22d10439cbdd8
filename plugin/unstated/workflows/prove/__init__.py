"""`unstated rules prove` shows, in fresh environments, that a rule is needed and that it works."""
