"""Stands before a store's server: it counts requests, injects faults, and pages listings."""

import contextlib
import http.client
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PAGE = 20
# moto has rules of its own for strangers. Here the proxy's `gate` decides.
_SIGNATURE = "AWS4-HMAC-SHA256 Credential=proxy/20260101/us-east-1/s3/aws4_request, Signature=0"


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream = upstream
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.requests = []  # method, path, range
        # Given a request's method and path: a status to answer with, "cut", "garbled" or None.
        self.fault = lambda method, path: None
        # Given its method, path and headers: the status and the message of a refusal, or None.
        self.gate = lambda method, path, headers: None
        self.connections = set()

    def count(self, part):
        return sum(part in path for _, path, _ in self.requests)

    def fail_once(self, fault, method, part):
        """Gives a list that is empty once the fault has happened."""
        left = [fault]
        self.fault = lambda m, path: left.pop() if left and m == method and part in path else None
        return left


@contextlib.contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(self.path)
        self.server.requests.append((self.command, path, self.headers.get("Range")))
        self.server.connections.add(self.client_address)
        fault = self.server.fault(self.command, path)
        if refusal := self.server.gate(self.command, path, self.headers):
            status, headers, content = refusal[0], {}, refusal[1] * (self.command != "HEAD")
        elif isinstance(fault, int):
            status, headers, content = fault, {}, b""
        else:
            status, headers, content = self._ask(body)
        self.send_response_only(status)
        length = headers.get("content-length", 0) if self.command == "HEAD" else len(content)
        for name, value in {**headers, "content-length": length}.items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.close_connection = fault in ("cut", "garbled")
        self.wfile.write(content[: len(content) // 2] if self.close_connection else content)
        if fault == "garbled":  # a record of TLS that does not decrypt
            os.write(self.connection.fileno(), b"\x17\x03\x03\x00\x40" + bytes(64))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = handle_any

    def _ask(self, body):
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        # The GCS emulator neither checks this precondition nor pages, as the service does.
        if wanted := query.get("ifGenerationMatch"):
            about = self._forward("GET", url.path.removeprefix("/download"), b"")[2]
            if about and json.loads(about)["generation"] != wanted[0]:
                return 412, {}, b""
        target = f"{self.path}&max-keys={PAGE}" if "list-type" in query else self.path
        status, headers, content = self._forward(self.command, target, body)
        if self.command == "GET" and url.path.endswith("/o") and status == 200:
            items = sorted(json.loads(content)["items"], key=lambda item: item["name"])
            stop = int(query.get("pageToken", [0])[0]) + PAGE
            more = {"nextPageToken": str(stop)} if stop < len(items) else {}
            content = json.dumps({"items": items[stop - PAGE : stop], **more}).encode()
        return status, headers, content

    def _forward(self, method, target, body):
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        headers.setdefault("Authorization", _SIGNATURE)
        with contextlib.closing(http.client.HTTPConnection(*self.server.upstream)) as connection:
            connection.request(method, target, body, headers)
            answer = connection.getresponse()
            return answer.status, {k.lower(): v for k, v in answer.getheaders()}, answer.read()

    def log_message(self, *_):
        pass
