"""Stands in for a schema registry. Its schemas are in schemas.json, and a file named status forces a failure."""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

Answer = tuple[int, object]
SCHEMAS, STATUS, LOGIN = Path("schemas.json"), Path("status"), Path("login")


def refusal(code: int, message: str) -> Answer:
    return int(str(code)[:3]), {"error_code": code, "message": message}


def answer(path: list[str], posted: dict[str, Any] | None) -> Answer:
    schemas = json.loads(SCHEMAS.read_text())
    match path:
        case ["schemas", "ids", number, *rest]:
            found = [entry for entry in schemas if entry["id"] == int(number)]
            return (200, found if rest else found[0]) if found else refusal(40403, "Schema not found")
        case ["subjects", subject, *rest] if posted:
            versions = [entry for entry in schemas if entry["subject"] == subject]
            if same := [entry for entry in versions if entry["schema"] == posted["schema"]]:
                return 200, same[0]
            if not rest:
                return refusal(40403, "Schema not found")
            entry = {**posted, "id": len(schemas) + 1, "subject": subject, "version": len(versions) + 1}
            SCHEMAS.write_text(json.dumps([*schemas, entry]))
            return 200, {"id": entry["id"]}
        case ["subjects", subject, "versions", version]:
            versions = [entry for entry in schemas if entry["subject"] == subject]
            index = -1 if version == "latest" else int(version) - 1
            return (200, versions[index]) if versions else refusal(40401, "Subject not found")
    return refusal(404, "HTTP 404 Not Found")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply(None)

    def do_POST(self) -> None:
        self.reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def reply(self, posted: dict[str, Any] | None) -> None:
        if STATUS.exists():
            status, body = refusal(int(STATUS.read_text()), "Forced to fail")
        elif LOGIN.exists() and LOGIN.read_text() != self.headers["Authorization"]:
            status, body = refusal(401, f"Unknown login {self.headers['Authorization']}")
        else:
            status, body = answer([unquote(part) for part in self.path.split("/")[1:]], posted)
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


def main(port: str, *pem_files: str) -> None:
    server = HTTPServer(("127.0.0.1", int(port)), Handler)
    if pem_files:
        authority, certificate, key = pem_files
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
        context.load_cert_chain(certificate, key)
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags = ssl.VERIFY_DEFAULT
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
