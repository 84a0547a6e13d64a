"""Moving a component through an OCI registry. Importing it needs the `oci` extra."""

from haymow._oci._reference import parse_reference
from haymow._oci._transfer import pull, push

__all__ = ["parse_reference", "pull", "push"]
