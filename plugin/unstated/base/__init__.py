"""The plumbing that every other folder uses: errors, files, messages, child processes and settings."""
