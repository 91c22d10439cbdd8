"""`unstated fix` puts an environment right, through the file of its project where it has one."""
