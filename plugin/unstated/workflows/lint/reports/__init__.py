"""This folder formats lint's findings, for people and for CI."""
