"""This folder is `unstated doctor`, which tells what is wrong with any environment and changes nothing."""
