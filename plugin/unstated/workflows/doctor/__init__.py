"""Tells what is wrong with an environment, whoever made it, and changes nothing."""
