"""Publishes what other producers really send, under the topic in the first argument."""

import gzip
import json
import os
import sys

import pika

channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.confirm_delivery()


def send(body: bytes, **properties: object) -> None:
    channel.basic_publish("postrider.events", sys.argv[1], body, pika.BasicProperties(**properties))


def structured(number: int, source: str) -> None:
    event = {"specversion": "1.0", "id": "same", "source": source, "type": "paid", "data": {"n": number}}
    send(json.dumps(event).encode(), content_type="application/cloudevents+json; charset=utf-8")


send(b'{"n": 1}', message_id=b"\xff\x01", app_id=b"\xfe", headers={b"\xfd": {b"\xfc": [1, "two"]}})
send(b'{"n": 2}', message_id=b"\xfe\x01")
send(b'{"n": 3}', message_id=b"\xff" * 255)
structured(4, "/a")
structured(5, "/b")
send(b'{"n": 0}', headers={"ce-id": "same", "ce-source": "/a"})
send(b'{"n": 6}', headers={"ce_id": "same", "CE_Source": "/c"})
send(b'{"n": 0}', headers={"cloudEvents_id": "stored", "cloudEvents_source": "/a"})
send(gzip.compress(b'{"n": 7}'), content_encoding="gzip")
send(gzip.compress(b" " * 100_000_000), content_encoding="gzip", app_id=b"\xfe")
send(b'{"n": 8}')
