"""A stand-in for all but the package index and conda-forge: `./dev python bench/out_of_reach.py COMMAND…`.

Real projects name vendors' indexes, other channels and git hosts. A loopback server takes their place and refuses every
request, so that a run gives the same result on any machine, and asks nothing of those hosts.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Iterator
from urllib.parse import urlsplit

from unstated.facts.manifests.origins import PUBLIC_INDEX
from unstated.installers.rattler.channels import public_addresses

_INDEX_FILES = "files.pythonhosted.org"
_OTHER_GIT_SCHEMES = ("git://", "ssh://", "git@")  # which no proxy sees


class _Refusing(BaseHTTPRequestHandler):
    """This handler answers 404 as a server of channels, and 503 as a proxy. It forwards nothing."""

    def do_GET(self) -> None:
        self.send_error(HTTPStatus.NOT_FOUND if self.path.startswith("/") else HTTPStatus.SERVICE_UNAVAILABLE)

    do_HEAD = do_POST = do_CONNECT = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Keep the requests out of the benchmark's output."""


@contextmanager
def out_of_reach() -> Iterator[dict[str, str]]:
    """Yield the variables under which pip, uv, conda and git reach only the package index and conda-forge."""
    channels = public_addresses()[0]
    with ThreadingHTTPServer(("127.0.0.1", 0), _Refusing) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        condarc = Path(folder, "condarc")
        settings = {"channels": ["conda-forge"], "channel_alias": address, "custom_channels": {"conda-forge": channels}}
        condarc.write_text(json.dumps(settings))
        hosts = ["127.0.0.1", "localhost", _INDEX_FILES, urlsplit(PUBLIC_INDEX).netloc, urlsplit(channels).netloc]
        proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": ",".join(hosts)}
        variables = {**proxies, **{name.upper(): value for name, value in proxies.items()}, "CONDARC": str(condarc)}
        first = int(os.environ.get("GIT_CONFIG_COUNT", 0))
        for number, scheme in enumerate(_OTHER_GIT_SCHEMES, first):
            variables[f"GIT_CONFIG_KEY_{number}"] = f"url.{address}/.insteadOf"
            variables[f"GIT_CONFIG_VALUE_{number}"] = scheme
        variables["GIT_CONFIG_COUNT"] = str(first + len(_OTHER_GIT_SCHEMES))
        try:
            yield variables
        finally:
            server.shutdown()


if __name__ == "__main__":
    with out_of_reach() as stand_in:
        sys.exit(subprocess.run(sys.argv[1:], env={**os.environ, **stand_in}).returncode)
