"""A Python index and an npm registry on loopback, with packages that are made on the spot."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler

from tests.support.loopback import LoopbackServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        owner = self.server.owner
        kind, content = owner.pages.get(self.path, ("text/plain", None))
        owner.downloads += self.command == "GET" and self.path.endswith((".whl", ".tgz"))
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content or b"")))
        self.send_header("Cache-Control", "max-age=3600, immutable")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content or b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class PackageIndex(LoopbackServer):
    """`with PackageIndex() as index:`. `index.env` points uv and npm at it, and at nothing else."""

    def __init__(self, address="127.0.0.1"):
        self.pages, self.downloads = {}, 0
        super().__init__(_Handler, address)

    @property
    def env(self):
        return {
            "UV_DEFAULT_INDEX": f"{self.url}/simple",
            "UV_PYTHON_DOWNLOADS": "never",
            "npm_config_registry": f"{self.url}/npm/",
            "npm_config_update_notifier": "false",
            "npm_config_audit": "false",
        }

    def add_wheel(self, name, files):
        """Version 1.0, with a program of the same name that calls `main` in the package."""
        info = f"{name}-1.0.dist-info"
        files = {f"{name}/{path}": content for path, content in files.items()} | {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        }
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
            for path, content in files.items():
                wheel.writestr(path, content)
            wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]))
        file, content = f"{name}-1.0-py3-none-any.whl", packed.getvalue()
        link = f'<a href="/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
        self.pages[f"/{file}"] = ("application/zip", content)
        self.pages[f"/simple/{name}/"] = ("text/html", link.encode())

    def add_npm_package(self, name, program):
        """Version 1.0.0, with a program of the same name."""
        manifest = {"name": name, "version": "1.0.0", "bin": {name: "cli.js"}}
        files = {"package.json": json.dumps(manifest), "cli.js": f"#!/usr/bin/env node\n{program}"}
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
        path, content = f"/npm/{name}/-/{name}-1.0.0.tgz", packed.getvalue()
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(content).digest()).decode()}"
        version = manifest | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.pages[path] = ("application/gzip", content)
        self.pages[f"/npm/{name}"] = ("application/json", json.dumps(listing).encode())
