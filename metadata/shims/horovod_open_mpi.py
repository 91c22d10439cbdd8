"""horovodrun spells Open MPI's long options with one dash. Open MPI 5 needs two, and older ones take two as well."""

import sys

_launcher = vars(sys.modules["horovod.runner.mpi_run"])
for _name in ("_NO_BINDING_ARGS", "_SOCKET_BINDING_ARGS"):
    _launcher[_name] = [f"-{word}" if word[0] == "-" and word[1] != "-" else word for word in _launcher[_name]]
