"""Puts TLS and a check of PLAIN passwords in front of a Kafka broker, and has it advertise this port as its own."""

import asyncio
import contextlib
import ssl
import struct
import sys

HOST = "127.0.0.1"
SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
AUTHENTICATION_FAILED = 58


async def read_frame(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big"))


def frame(body: bytes) -> bytes:
    return len(body).to_bytes(4, "big") + body


def address(port: int) -> bytes:
    return HOST.encode() + port.to_bytes(4, "big")


def refusal(request: bytes) -> bytes:
    """The answer to version 1 of SaslAuthenticate. As a careless broker might, it repeats the password."""
    text = b"Authentication failed: wrong password " + request.rsplit(b"\0", 1)[1]
    return request[4:8] + struct.pack(">hh", AUTHENTICATION_FAILED, len(text)) + text + struct.pack(">iq", 0, 0)


async def main(port: int, broker: int, certificate: str, key: str, password: str) -> None:
    async def serve(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, server = await asyncio.open_connection(HOST, broker)
        is_known = False
        with contextlib.closing(client), contextlib.closing(server), contextlib.suppress(EOFError, OSError):
            while True:
                request = await read_frame(requests)
                api = int.from_bytes(request[:2], "big")
                is_known |= api == SASL_AUTHENTICATE and request.endswith(b"\0" + password.encode())
                if not is_known and api not in (SASL_HANDSHAKE, API_VERSIONS):
                    client.write(frame(refusal(request)) if api == SASL_AUTHENTICATE else b"")
                    return
                server.write(frame(request))
                client.write(frame((await read_frame(replies)).replace(address(broker), address(port))))

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    await (await asyncio.start_server(serve, HOST, port, ssl=tls)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]))
