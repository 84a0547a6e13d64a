"""Pushing and pulling. Nothing that a registry sends is believed until its digest matches."""

from haymow._oci._client import connect
from haymow._oci._layout import digest_of, layer_of, make_config, make_manifest
from haymow._oci._reference import DIGEST, Reference
from haymow._terminal import size_text
from haymow.errors import LoadError

# The size that the distribution specification asks every registry to accept.
_LARGEST_MANIFEST = 4 << 20
_LARGEST_COMPONENT = 512 << 20  # This is the largest file that `load` accepts.


def push(binary: bytes, name: str, reference: Reference, *, insecure: bool) -> Reference:
    """Upload a component, and return its reference by digest."""
    if reference.digest:
        raise LoadError(f"{reference} has a digest, which only pushing can give. Name a tag.")
    config = make_config(binary, name)
    manifest = make_manifest(config, binary, name)
    with connect(reference, insecure=insecure) as repository:
        repository.write_blob(binary)
        repository.write_blob(config)
        # The manifest goes last, so that the tag never names half a push.
        repository.write_manifest(manifest)
    return reference.pinned(digest_of(manifest))


def pull(reference: Reference, *, insecure: bool) -> tuple[bytes, Reference]:
    """Download and verify a component. Return it with its reference by digest."""
    with connect(reference, insecure=insecure) as repository:
        manifest, stated = repository.read_manifest(_LARGEST_MANIFEST)
        if len(manifest) > _LARGEST_MANIFEST:
            raise _too_large(f"The manifest of {reference}", _LARGEST_MANIFEST)
        if expected := reference.digest or (stated if DIGEST.fullmatch(stated or "") else None):
            _verify(f"The manifest of {reference}", manifest, expected)
        layer = layer_of(manifest, reference)
        if layer.size > _LARGEST_COMPONENT:
            raise _too_large(f"{reference}, at {layer.size:,} bytes,", _LARGEST_COMPONENT)
        binary = repository.read_blob(layer.digest, layer.size)
    if len(binary) < layer.size:
        raise LoadError(
            f"The download of {reference} was cut off at {len(binary):,} of {layer.size:,} bytes."
            " Try again."
        )
    if len(binary) > layer.size:
        raise _corrupt(f"{reference} is longer than the {layer.size:,} bytes that it states")
    _verify(f"The component in {reference}", binary, layer.digest)
    return binary, reference.pinned(digest_of(manifest))


def _verify(what: str, data: bytes, expected: str) -> None:
    if (actual := digest_of(data)) != expected:
        raise _corrupt(f"{what} has the digest {actual}, not {expected}")


def _corrupt(problem: str) -> LoadError:
    return LoadError(f"{problem}. It was damaged or replaced: tell the registry's owner.")


def _too_large(what: str, limit: int) -> LoadError:
    return LoadError(f"{what} is larger than the limit of {size_text(limit)}. Check the name.")
