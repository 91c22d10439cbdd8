"""This folder resolves one install as its tools would: conda's half first, and pip's half on top."""
