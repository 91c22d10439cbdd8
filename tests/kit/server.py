"""A package index on the loopback interface."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from unstated.base.storage import sha256_of
from unstated.model.specs import canonical


def anchor(entry):
    date = f' data-upload-time="{entry["upload-time"]}"' if entry["upload-time"] else ""
    return f'<a href="{entry["url"]}#sha256={entry["hashes"]["sha256"]}"{date}>{entry["filename"]}</a>'


class Handler(BaseHTTPRequestHandler):
    """Serves the server's folder. FOLDER/NAME/ is a project page, and FOLDER.html lists all of FOLDER."""

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.closing.wait(server.delay)
        path = server.folder / unquote(urlsplit(self.path).path).lstrip("/")  # it serves as a proxy too
        if server.login and self.headers.get("Authorization") != server.login:
            return self.answer(401, b"")
        if server.status == "silence":
            return server.closing.wait()
        if server.status == "nonsense":
            return self.answer(200, b'{"files": [\xff<a href="', {"Content-Type": "application/json"})
        if server.status != 200:
            return self.answer(server.status, b"")
        if path.is_file():
            data = path.read_bytes()
            span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")) if server.ranges else None
            if span:
                first, last = map(int, span.groups())
                return self.answer(206, data[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(data)}"})
            return self.answer(200, data)
        if path.suffix == ".html":
            files = sorted((path.parent if path.name == "index.html" else path.with_suffix("")).glob("*.*"))
        else:
            files = [
                f for f in sorted(path.parent.glob("*-*.*")) if canonical(re.split(r"-\d", f.name)[0]) == path.name
            ]
        entries = [
            {
                "filename": file.name,
                "url": f"/{quote(file.relative_to(server.folder).as_posix())}",
                "hashes": {"sha256": sha256_of(file)},
                "upload-time": self.date_of(file),
            }
            for file in files
        ]
        status = 200 if files else 404
        if server.json:
            entries = [{key: value for key, value in entry.items() if value} for entry in entries]
            page = json.dumps({"meta": {"api-version": "1.1"}, "name": path.name, "files": entries})
            return self.answer(status, page.encode(), {"Content-Type": "application/vnd.pypi.simple.v1+json"})
        page = f"<!DOCTYPE html><body>{''.join(map(anchor, entries))}</body>"
        return self.answer(status, page.encode(), {"Content-Type": "text/html"})

    do_HEAD = do_GET

    def date_of(self, file):
        """The server's `dates` give a month for the files whose names begin with each key."""
        months = [month for start, month in self.server.dates.items() if file.name.startswith(start)]
        return f"{months[0]}-01T00:00:00Z" if months else None

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests, server.status, server.ranges, server.login = folder, [], 200, True, None
        server.dates, server.json, server.closing = {}, False, threading.Event()
        server.delay = 0  # seconds before each answer
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
