"""This folder works out what a project's file and lock mean for an environment. Every backend has to respect that."""
