"""Fills corpus/ with valid input for each target, for the fuzzer to start from."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

HERE = Path(__file__).resolve().parent
SCHEMAS = HERE.parents[1] / "schemas"
CHOICES = {"kind": "task", "notify": "never", "failure_policy": "retry", "outcome": "failed"}
PRIMITIVES = {"null": None, "boolean": True, "string": "1", "bytes": b"\x02\x01\x00"}


def sample(schema: Any) -> Any:
    """A small datum of the schema. It takes a union's last branch that needs no recursion."""
    match schema:
        case [*_, "Seen"] | "Seen":
            return None
        case [{"type": "record"} as branch, *_] | [*_, branch]:
            return sample(branch)
        case {"type": "record", "fields": fields}:
            return {f["name"]: CHOICES.get(f["name"]) or sample(f["type"]) for f in fields}
        case {"type": "enum", "symbols": [first, *_]}:
            return first
        case {"type": "array", "items": items}:
            return [] if items == "Seen" else [sample(items)]
        case {"type": "map", "values": values}:
            return {"key": sample(values)}
        case {"type": "fixed", "size": size}:
            return bytes(size)
        case {"type": primitive}:
            return sample(primitive)
        case _:
            return PRIMITIVES.get(schema, 1)


def keep(target: str, name: str, content: bytes) -> None:
    directory = HERE / "corpus" / target
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_bytes(content)


def seed_json() -> None:
    for file in SCHEMAS.glob("examples/*.events.jsonl"):
        lines = file.read_text().splitlines()
        for number, (line, following) in enumerate(zip(lines, lines[1:], strict=False)):
            cloud = {"specversion": "1.0", "type": "a.seen", "subject": "r-1", "time": "1"}
            forms = [
                f"{line}\n{following}",
                f"[{line},\n{json.dumps(json.loads(following), indent=1)}]",
                json.dumps(cloud | {"data": json.loads(line)}),
                json.dumps(cloud | {"data_base64": base64.b64encode(line.encode()).decode()}),
            ]
            keep("json", f"{file.stem}-{number}", forms[number % len(forms)].encode())


def seed_avro() -> None:
    foreign = (HERE / "writers.jsonl").read_text().splitlines()
    own = [json.dumps(json.loads(file.read_text())) for file in SCHEMAS.glob("*.avsc")]
    for number, text in enumerate(foreign + own):
        schema = json.loads(text)
        record, datum = sample(schema), io.BytesIO()
        fastavro.schemaless_writer(datum, schema, record)
        crc = bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))
        header = b"\xc3\x01" + crc if text in own else number.to_bytes(5)
        keep("avro_record", str(number), header + datum.getvalue())
        keep("avro_schema", str(number), text.encode() + b"\n" + datum.getvalue())
        for codec in ("null", "deflate"):
            container = io.BytesIO()
            fastavro.writer(container, schema, [record, record], codec)
            keep("avro_container", f"{number}-{codec}", container.getvalue())


if __name__ == "__main__":
    seed_json()
    seed_avro()
