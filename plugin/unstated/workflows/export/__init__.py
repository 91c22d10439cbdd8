"""`unstated export` writes what a request needs in the file formats of other tools."""
