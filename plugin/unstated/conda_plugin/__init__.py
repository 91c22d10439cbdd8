"""The conda adapter: rules enter conda's own solve, and reconcile follows the transaction."""
