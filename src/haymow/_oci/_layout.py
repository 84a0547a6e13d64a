"""The CNCF's layout for WebAssembly: a manifest, a config, and the binary as the only layer."""

import hashlib
import json
from typing import Any, NamedTuple

from haymow._oci._reference import DIGEST, Reference
from haymow._terminal import printable
from haymow._wasm import survey
from haymow._wasm.description import read_description
from haymow.errors import LoadError

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.wasm.config.v0+json"
LAYER = "application/wasm"


class Descriptor(NamedTuple):
    digest: str
    size: int


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def make_config(binary: bytes, name: str) -> bytes:
    found = survey(binary, name)
    return _encode(
        {
            # The layout requires a time. With a fixed one, the same file has the same digest.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [digest_of(binary)],
            "component": {"exports": list(found.exports), "imports": list(found.imports)},
        }
    )


def make_manifest(config: bytes, binary: bytes, name: str) -> bytes:
    described = read_description(binary, name)
    # Generic clients save a layer under its title, and skip one that has none.
    title = f"{described.name if described else 'component'}.wasm"
    layer = _describe(LAYER, binary) | {"annotations": {"org.opencontainers.image.title": title}}
    return _encode(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": _describe(CONFIG, config),
            "layers": [layer],
        }
    )


def layer_of(manifest: bytes, reference: Reference) -> Descriptor:
    """Return the component's digest and size. Raises LoadError for any other kind of manifest."""

    def wrong(problem: str) -> LoadError:
        return LoadError(
            f"{reference} is not a WebAssembly component: {printable(problem[:200])}."
            " Check the name, or publish it with `haymow push`."
        )

    try:
        document = json.loads(manifest)
        if "manifests" in document:
            raise wrong("it is an index of images")
        if (kind := document["config"]["mediaType"]) != CONFIG:
            raise wrong(f"its config has the type {kind}, not {CONFIG}")
        if len(layers := document["layers"]) != 1:
            raise wrong(f"it has {len(layers)} layers, not one")
        if (kind := layers[0]["mediaType"]) != LAYER:
            raise wrong(f"its layer has the type {kind}, not {LAYER}")
        digest, size = layers[0]["digest"], layers[0]["size"]
        if not DIGEST.fullmatch(digest) or type(size) is not int or size < 0:
            raise wrong("its layer lacks a size or a SHA-256 digest")
    except (ValueError, LookupError, TypeError, RecursionError):
        raise wrong("what the registry sent is no OCI manifest") from None
    return Descriptor(digest, size)


def _describe(media_type: str, data: bytes) -> dict[str, Any]:
    return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}


def _encode(document: dict[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
