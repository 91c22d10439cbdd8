"""Says what a request needs in the terms of tools that have no plugins."""
