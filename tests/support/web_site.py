"""A scripted web server on loopback: `with Site() as site: url = site.page("/a", "<p>Hello")`."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit


class Site:
    def __init__(self, tls=None):
        self.pages, self.requests, self.tls = {}, [], tls
        self.hung_up = threading.Event()

    def page(self, path, body="", kind="text/html", status=200, drip=False, **headers):
        """`body` is text, bytes or JSON. With `drip`, it is sent a byte at a time."""
        body = json.dumps(body) if isinstance(body, dict | list) else body
        headers = {"Content-Type": kind} | {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = status, headers, body.encode() if isinstance(body, str) else body, drip
        return self.url + path

    def redirect(self, path, to, **headers):
        return self.page(path, status=302, Location=to, **headers)

    def __enter__(self):
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.answer(self)

            do_POST = do_CONNECT = do_GET

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.port = self.server.server_port
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, client):
        url, sent = urlsplit(client.path), client.rfile.read(int(client.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query))
        self.requests.append(
            SimpleNamespace(method=client.command, path=url.path, query=query, headers=client.headers, body=sent)
        )
        status, headers, body, drip = self.pages.get(url.path, (404, {}, b"", False))
        with suppress(OSError):
            client.send_response(status)
            for name, value in headers.items():
                client.send_header(name, value)
            client.end_headers()
            for part in [bytes([byte]) for byte in body] if drip else [body]:
                client.wfile.write(part)
                time.sleep(0.02 * drip)
            return
        self.hung_up.set()
