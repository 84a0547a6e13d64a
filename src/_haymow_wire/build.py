"""Constants that the host and the build share with the SDK inside a component."""

# This prefix starts the line of JSON on which the SDK reports a policy's mistake.
REPORT = "haymow-build-report: "
# During a build, componentize-py mounts the project's files and its dependencies at these paths.
OWN, DEPENDENCIES = "/1/", "/2/"

# If a component has this custom section, the host puts a secret in this environment variable. It
# opens two shortcuts for a read:
# - A filter that leaves the view alone pushes the secret to its inner context as a user's text, and
#   returns an empty view. The host then reads the inner context itself, and may do so without
#   asking the filter again, until that pushes the secret as a system message.
# - When the host pushes the secret, the component forgets its last view. After that, it may return
#   only the messages that are new, and then a user's text of words: the secret, how many messages
#   begin both views, and for each later one its index in the last view, or -1 if it is new.
SHORTCUTS_SECTION, SHORTCUTS_VARIABLE = "haymow-shortcuts-1", "HAYMOW_SHORTCUTS"

# During a build, the SDK leaves this number in its memory, in 16 bytes, followed by the address
# of a list of Python's objects.
OBJECT_LIST = 0x9D2F6C41E7B05A38C1F4866B0DE3A975
