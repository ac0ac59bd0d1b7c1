"""Reads and writes Avro with fastavro, from standard input to standard output. Rows are Python's expressions."""

import datetime
import decimal
import io
import json
import sys
import uuid

import fastavro


def main(action: str, schema_text: str = "null", codec: str = "null") -> None:
    schema = json.loads(schema_text)
    given = sys.stdin.buffer.read()
    names = {"datetime": datetime, "Decimal": decimal.Decimal, "UUID": uuid.UUID}
    if action == "write-file":
        file = io.BytesIO()
        fastavro.writer(file, schema, eval(given, names), codec=codec, sync_interval=1000)
        sys.stdout.buffer.write(file.getvalue())
    elif action == "read-file":
        for row in fastavro.reader(io.BytesIO(given)):
            print(ascii(row))
    elif action == "write-records":
        for row in eval(given, names):
            record = io.BytesIO()
            fastavro.schemaless_writer(record, schema, row)
            print(list(record.getvalue()))
    elif action == "read-records":
        for numbers in json.loads(given):
            record = io.BytesIO(bytes(numbers))
            print(ascii(fastavro.schemaless_reader(record, schema, None)))
            if record.read():
                sys.exit("a record has bytes left over")
    else:
        sys.exit(f"unknown action {action}")


if __name__ == "__main__":
    decimal.getcontext().prec = 80
    main(*sys.argv[1:])
