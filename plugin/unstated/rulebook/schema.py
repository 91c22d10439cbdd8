"""This module checks a document against metadata/rule.schema.json.

The module runs inside pip, where no JSON Schema library is available, so it supports only the keywords that our schema
uses. The tests check that its results agree with those of `jsonschema`.
"""

from __future__ import annotations

import difflib
import json
import re
from functools import lru_cache
from typing import Any, Iterator, Tuple, Union

from unstated._compat import InvalidRequirement, InvalidSpecifier, Requirement, SpecifierSet
from unstated.base.storage import RULE_SCHEMA
from unstated.model.specs import Need

KeyPath = Tuple[Union[str, int], ...]
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
_IN_TOML = {"object": "a table", "array": "a list", "string": "a string", "boolean": "true or false"}


@lru_cache(maxsize=None)
def _schema() -> Any:
    return json.loads(RULE_SCHEMA.read_bytes())


def faults(document: object, definition: str = "") -> list[tuple[KeyPath, str]]:
    """Return each wrong key of a document, with the cause. `definition` names a shape other than a rule file's."""
    return list(_check(document, _schema()["$defs"][definition] if definition else _schema(), ()))


def has_format(text: str, name: str) -> bool:
    """Return whether a text is valid in the format `name`.

    The formats are `requirement` (with no marker or URL), `need` and, under any other name, a range of versions.
    """
    try:
        if name == "requirement":
            requirement = Requirement(text)
            return not requirement.marker and not requirement.url and has_format(str(requirement.specifier), "")
        versions = Need.parse(text).versions if name == "need" else text
        # pip 23's packaging also takes ranges that PEP 440 forbids, as another class.
        return all(type(clause).__name__ == "Specifier" for clause in SpecifierSet(versions))
    except (InvalidRequirement, InvalidSpecifier):
        return False


def _check(value: Any, schema: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yield each fault of a value against its part of the schema."""
    if "$ref" in schema:
        schema = _schema()["$defs"][schema["$ref"].rpartition("/")[2]]
    actual = _TYPES.get(type(value), "date")
    types = schema.get("type", actual)
    types = [types] if isinstance(types, str) else types
    if actual not in types:
        expected = " or ".join(_IN_TOML.get(name, f"a {name}") for name in types)
        yield path, f"expected {expected}, found {value!r}"
    elif "enum" in schema and (value not in schema["enum"] or actual == "boolean"):
        yield path, f"expected one of {', '.join(map(str, schema['enum']))}, found {value!r}"
    elif actual == "string":
        wrong_format = "format" in schema and not has_format(value, schema["format"])
        if wrong_format or not re.search(schema.get("pattern", ""), value):
            yield path, f"expected {schema['title']}, found {value!r}"
    elif actual == "number" and value <= schema.get("exclusiveMinimum", float("-inf")):
        yield path, f"must be more than {schema['exclusiveMinimum']}"
    elif actual == "array":
        if len(value) < schema.get("minItems", 0):
            yield path, "must not be empty"
        for index, item in enumerate(value):
            yield from _check(item, schema.get("items", {}), (*path, index))
    elif actual == "object":
        yield from _check_table(value, schema, path)


def _check_table(table: dict[str, Any], schema: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    """Yield each missing, unknown or wrong key of a table."""
    known = schema.get("properties", {})
    for key in schema.get("required", ()):
        if key not in table:
            yield (*path, key), "is missing"
    for key, value in table.items():
        inner = known.get(key, schema.get("additionalProperties", {}))
        if inner is False:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
            yield (*path, key), f"unknown key; {hint}"
        else:
            yield from _check(value, inner, (*path, key))

    def passing(keyword: str) -> int:
        return sum(not any(_check(table, option, path)) for option in schema[keyword])

    if ("oneOf" in schema and passing("oneOf") != 1) or ("anyOf" in schema and not passing("anyOf")):
        yield path, f"expected {schema['title']}"
