"""This folder holds all the code that starts pip or reads its output. pip_hook/ has the code that runs inside pip."""
