"""Facts and rules in, a plan out. It imports neither conda nor pip, and opens no file."""
