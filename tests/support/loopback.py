"""An HTTP server on a free port, in a thread, for as long as a `with` lasts."""

import ssl
import subprocess
import threading
from http.server import ThreadingHTTPServer


class LoopbackServer:
    """Its handler finds it as `self.server.owner`."""

    def __init__(self, handler, address="127.0.0.1"):
        self._server = ThreadingHTTPServer((address, 0), handler)
        self._server.owner = self
        self.url = f"http://{address}:{self._server.server_port}"

    def use_tls(self, directory):
        """Before the `with`. Gives the certificate of the authority that clients must trust."""
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        script = (
            f"{new} -subj /CN=authority -keyout ca.key -out ca.pem && "
            f"{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
            f"-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{self._server.server_address[0]}"
            ",DNS:localhost"  # npm checks that name for any address behind a proxy
        )
        subprocess.run(script, shell=True, cwd=directory, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(directory / "server.pem", directory / "server.key")
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return directory / "ca.pem"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
