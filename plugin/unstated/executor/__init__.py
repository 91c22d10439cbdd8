"""The executor carries out a plan's actions in an environment, under its lock and on record in its journal."""
