"""Prints a topic's committed records as JSON lines, as kafka-python reads them."""

import json
import sys

from kafka import KafkaConsumer, TopicPartition  # type: ignore[import-untyped]
from kafka.partitioner import murmur2  # type: ignore[import-untyped]

# kafka-python's names for librdkafka's properties.
NAMES = {
    "security.protocol": "security_protocol",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
}


def text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")


def main(servers: str, topic: str, properties: str) -> None:
    settings = {NAMES[name]: value for name, value in json.loads(properties).items() if name in NAMES}
    consumer = KafkaConsumer(bootstrap_servers=servers.split(","), isolation_level="read_committed", **settings)
    partitions = [TopicPartition(topic, number) for number in sorted(consumer.partitions_for_topic(topic))]
    ends = consumer.end_offsets(partitions)
    consumer.assign(partitions)
    consumer.seek_to_beginning()
    records = []
    while any(consumer.position(partition) < end for partition, end in ends.items()):
        records += [record for run in consumer.poll(timeout_ms=100).values() for record in run]
    for record in sorted(records, key=lambda record: (record.partition, record.offset)):
        shown = {
            "partition": record.partition,
            "key": text(record.key),
            "value": text(record.value),
            "timestamp": record.timestamp,
            "headers": {name: text(value) for name, value in record.headers},
            "java": None if record.key is None else (murmur2(record.key) & 0x7FFFFFFF) % len(partitions),
        }
        print(json.dumps(shown))
    consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
