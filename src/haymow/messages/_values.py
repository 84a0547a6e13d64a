"""pydantic's field types for the rules in `_haymow_wire.values`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, PlainValidator

from _haymow_wire.values import (
    FrozenDict,
    FrozenList,
    binary,
    clean_text,
    json_object,
    thaw,
    to_base64,
)

# Messages that haymow 0.1 pickled name FrozenDict and FrozenList in this module. They are exported
# here so that such stored data still loads.
__all__ = ["Binary", "FrozenDict", "FrozenList", "JsonObject", "String"]

String = Annotated[str, BeforeValidator(clean_text)]
Binary = Annotated[
    bytes,
    PlainValidator(binary, json_schema_input_type=str),
    PlainSerializer(to_base64, return_type=str, when_used="json"),
]
JsonObject = Annotated[
    Mapping[str, Any],
    PlainValidator(json_object, json_schema_input_type=dict[str, Any]),
    PlainSerializer(thaw),
]
