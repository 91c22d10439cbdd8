"""This package reads the install that a README, a guide, a script, a Makefile or a Dockerfile states. Nothing is run.

A document becomes blocks (documents.py), and those a tree of passages (passages.py). Their commands become steps
(following.py), among which alternatives.py chooses. finding.py strings that together, and is the way in.
"""
