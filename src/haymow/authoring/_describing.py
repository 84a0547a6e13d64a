"""A project's description: what its manifest declares, over what was found in its source."""

from dataclasses import replace
from typing import NamedTuple

from haymow._wasm.description import LARGEST, Description, Setting, encode_description
from haymow.authoring._manifest import Manifest
from haymow.errors import LoadError


class FoundSettings(NamedTuple):
    settings: dict[str, Setting]
    is_complete: bool  # Whether the source certainly reads no others.


def describe(manifest: Manifest, found: FoundSettings) -> Description:
    settings = dict(found.settings)
    for name, fields in (manifest.settings or {}).items():
        settings[name] = replace(settings.get(name) or Setting(name=name), **fields)
    most = manifest.claims.max_tokens
    if isinstance(most, str) and most not in settings:
        raise LoadError(
            f"{manifest.where(most)}: the claim max-tokens names {most!r}, which is no setting of"
            " this project. Give a number without quotes, or declare the setting."
        )
    description = Description(
        name=manifest.name,
        version=manifest.version,
        profile=manifest.profile,
        claims=manifest.claims,
        waivers=manifest.waivers,
        marks=manifest.marks,
        settings=settings,
        # Where the source cannot tell, an author who declares settings is taken to declare all.
        complete=found.is_complete or manifest.settings is not None,
    )
    if len(encode_description(description)) > LARGEST:
        raise LoadError(
            f"{manifest.path}: the description would be longer than the limit of {LARGEST:,} bytes."
            " Shorten its claims, or the settings' help and defaults."
        )
    return description
