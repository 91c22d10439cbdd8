"""One workflow for each command. A workflow only strings together the parts in the folders below it."""
