"""This folder finds the smallest change that mends a fault, and writes it in the layout of the user's file."""
