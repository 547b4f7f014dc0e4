"""Loopback servers that the testing kit does not offer: exact bytes, TLS, and a proxy."""

import json
import select
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Quiet(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Raw(Quiet):
    """Answers with the server's `reply`: a status, headers, and chunks of bytes."""

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append(self)
        status, headers, chunks = self.server.reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)


def stream(*events):
    texts = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return 200, {"content-type": "text/event-stream"}, [f"data:{t}\r\n\r\n".encode() for t in texts]


def document(body, status=200, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return status, {"content-type": "application/json"} | headers, [json.dumps(body).encode()]


class Proxy(Raw):
    """Tunnels to the port asked for, always on loopback. A forwarded request it answers itself."""

    def do_CONNECT(self):
        self.server.seen.append(self)
        with socket.create_connection(("127.0.0.1", urlsplit(f"//{self.path}").port)) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while ready := select.select(list(other), [], [], 10)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)
