"""Turns the output of `kindling schema`, on standard input, into docs/config.md."""

import json
import sys
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
HEAD = "| Key | Takes | Default | Means |\n|---|---|---|---|"


def forms(schema: Schema) -> list[Schema]:
    return [each for form in schema["anyOf"] for each in forms(form)] if "anyOf" in schema else [schema]


def kinds(schema: Schema) -> list[Schema]:
    """The typed objects that a key takes, by itself or in a list."""
    inner = [each for form in forms(schema) for each in forms(form.get("items", form))]
    return [each for each in inner if "type" in each.get("properties", {})]


def takes(form: Schema) -> str:
    if "anyOf" in form:
        return "(" + " or ".join(map(takes, form["anyOf"])) + ")"
    if "enum" in form:
        return ", ".join(f"`{each}`" for each in form["enum"])
    if form["type"] == "array":
        return "list of " + takes(form["items"])
    if "properties" in form:
        return "{" + ", ".join(f"`{key}`" for key in form["properties"]) + "}"
    if "additionalProperties" in form:
        return takes(form["additionalProperties"]) + " by name"
    name = "path" if "minLength" in form else "label" if isinstance(form["type"], list) else form["type"]
    return " ".join([name, *(f"{sign} {form[key]:,}" for key, sign in BOUNDS.items() if key in form)])


def row(key: str, schema: Schema, required: bool) -> str:
    choices = " or ".join(takes(form) for form in forms(schema) if form["type"] != "null") if not kinds(schema) else ""
    default = schema.get("default")
    shown = "required" if required else "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
    return f"| `{key}` | {choices or 'a type, as below'} | {shown} | {schema['description'].replace('|', '&#124;')} |"


def rows(schema: Schema, prefix: str = "") -> Iterator[str]:
    for key, each in schema["properties"].items():
        if "properties" in each:
            yield from rows(each, f"{prefix}{key}.")
        elif key != "type":
            yield row(prefix + key, each, key in schema.get("required", []))


def table(lines: list[str]) -> list[str]:
    return ["\n".join([HEAD, *lines])] if lines else []


def page(schema: Schema) -> Iterator[str]:
    yield "# The config"
    yield "This page is generated from `kindling schema`. [The trainer](trainer.md#the-config) gives the syntax."
    yield from table(list(rows(schema)))
    for key, part in schema["properties"].items():
        if not (each_kind := kinds(part)):
            continue
        shared = [line for line in rows(each_kind[0]) if all(line in rows(kind) for kind in each_kind)]
        yield f"## `{key}`"
        yield from ["Every type has these keys.", *table(shared)] if shared else []
        for kind in each_kind:
            name = kind["properties"]["type"]
            yield f"**`{name['enum'][0]}`**: {name['description']}"
            yield from table([line for line in rows(kind) if line not in shared])


if __name__ == "__main__":
    print("\n\n".join(page(json.load(sys.stdin))))
