"""This folder reads the code and the guides that lie beside a linted file."""
