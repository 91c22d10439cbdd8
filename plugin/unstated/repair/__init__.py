"""The repair turns findings into rules, has the executor carry those out, and keeps a change only if it has helped."""
