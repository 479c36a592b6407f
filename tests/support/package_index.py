"""A Python package index and an npm registry on loopback, for real pip, uv and npm."""

import base64
import hashlib
import io
import json
import re
import ssl
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class ReceivedRequest(NamedTuple):
    path: str
    headers: dict
    client_port: int
    body: bytes


class PackageIndex:
    """A context manager. Put `host_entry` in `sandbox_allowed_hosts`, and give pip or uv `simple_url`.

    With `file_server`, another `PackageIndex`, each download is redirected there.
    """

    def __init__(self, address="127.0.0.1", *, certificate_path=None, file_server=None):
        self.requests = []
        self.responses = {}  # (status, headers, body) by path
        self._file_server = file_server
        self._server = ThreadingHTTPServer((address, 0), _RequestHandler)
        self._server.index = self
        if certificate_path:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate_path)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host_entry = f"{address}:{self.port}"
        self.url = f"{'https' if certificate_path else 'http'}://{self.host_entry}"
        self.simple_url = f"{self.url}/simple/"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_response(self, path, body, content_type="application/octet-stream"):
        self.responses[path] = (200, {"Content-Type": content_type}, body)
        return self.url + path

    def add_python_package(self, name, files, *, version="1.0", requires=()):
        """Serve a wheel of `files`, which maps paths such as `pricing.py` to their text."""
        project_name = re.sub(r"[-_.]+", "-", name).lower()
        stem = f"{project_name.replace('-', '_')}-{version}"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
        metadata += [f"Requires-Dist: {requirement}\n" for requirement in requires]
        files = files | {
            f"{stem}.dist-info/METADATA": "".join(metadata),
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        record_path = f"{stem}.dist-info/RECORD"
        files[record_path] = "".join(f"{path},,\n" for path in [*files, record_path])
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        file_name = f"{stem}-py3-none-any.whl"
        url = self._add_download(file_name, wheel.getvalue())
        digest = hashlib.sha256(wheel.getvalue()).hexdigest()
        page = f'<!DOCTYPE html><a href="{url}#sha256={digest}">{file_name}</a>'
        self.add_response(f"/simple/{project_name}/", page.encode(), "text/html")

    def add_npm_package(self, name, source, *, version="1.0.0", dependencies=None):
        manifest = {"name": name, "version": version, "dependencies": dependencies or {}}
        tarball = io.BytesIO()
        with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), "index.js": source}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
        digest = base64.b64encode(hashlib.sha512(tarball.getvalue()).digest()).decode()
        url = self._add_download(f"{name}-{version}.tgz", tarball.getvalue())
        manifest["dist"] = {"tarball": url, "integrity": f"sha512-{digest}"}
        document = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
        self.add_response(f"/{name.replace('/', '%2f')}", json.dumps(document).encode(), "application/json")

    def _add_download(self, file_name, content):
        path = f"/files/{file_name}"
        if self._file_server:
            self.responses[path] = (302, {"Location": self._file_server.add_response(path, content)}, b"")
            return self.url + path
        return self.add_response(path, content)


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        index = self.server.index
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        index.requests.append(
            ReceivedRequest(self.path, dict(self.headers), self.client_address[1], request_body)
        )
        status, headers, body = index.responses.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


def create_certificates(directory):
    """Return the paths of a CA and of a certificate for 127.0.0.1 and 127.0.0.2. Each file has its key."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -out -"
    options_by_file_name = {
        "ca.pem": "-subj /CN=ca -addext keyUsage=keyCertSign",
        "server.pem": (
            "-subj /CN=index -CA ca.pem -CAkey ca.pem -addext basicConstraints=CA:FALSE "
            "-addext subjectAltName=IP:127.0.0.1,IP:127.0.0.2"
        ),
    }
    for file_name, options in options_by_file_name.items():
        result = subprocess.run(
            f"{request} {options}".split(), cwd=directory, check=True, capture_output=True
        )
        (directory / file_name).write_bytes(result.stdout)
    return directory / "ca.pem", directory / "server.pem"
