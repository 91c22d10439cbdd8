"""The planner turns facts and rules into actions. It does no input or output, and imports neither conda nor pip."""
