"""This package makes every decision about CUDA: which builds fit a machine, each other and a toolkit."""
