"""This package holds the plumbing of every other folder: errors, files, messages, child processes and settings."""
