"""The config's JSON Schema, for editors. `make schema` writes it to checkrein.schema.json."""

import json

from bot.review.config.keys import Config


def schema_text() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}
    return json.dumps(schema, indent=2)


if __name__ == "__main__":
    print(schema_text())
