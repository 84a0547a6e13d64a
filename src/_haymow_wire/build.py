"""Constants that the host and the build share with the SDK inside a component."""

# This prefix starts the line of JSON on which the SDK reports a policy's mistake.
REPORT = "haymow-build-report: "
# During a build, componentize-py mounts the project's files and its dependencies at these paths.
OWN, DEPENDENCIES = "/1/", "/2/"

# Forwarding saves a filter from copying its inner context's view in and out unchanged. If the
# component has this custom section, the host puts a secret in this environment variable. During a
# read, the filter pushes the secret to the inner context as a user's text and returns an empty
# view. The host then reads the inner context itself.
FORWARDING_SECTION, FORWARDING_VARIABLE = "haymow-forwarding-1", "HAYMOW_FORWARDING"

# During a build, the SDK leaves this number in its memory, in 16 bytes, followed by the address
# of a list of Python's objects.
OBJECT_LIST = 0x9D2F6C41E7B05A38C1F4866B0DE3A975
