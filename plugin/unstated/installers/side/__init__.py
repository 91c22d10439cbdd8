"""Side prefixes give conda-forge's libraries, headers and programs to other environments, without root or conda."""
