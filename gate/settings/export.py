"""Writes the JSON Schemas from the models: `make schemas`."""

import json
import sys
from pathlib import Path

from gate.core.summary import Summary
from gate.settings.config import Config


def schemas() -> dict[str, str]:
    found = {
        "settings.schema.json": Config.model_json_schema(),
        "summary.schema.json": Summary.model_json_schema(mode="serialization"),
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: json.dumps(dialect | schema, indent=2) + "\n" for name, schema in found.items()}


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
