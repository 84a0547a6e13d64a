"""What the build and the SDK, which runs inside it, must agree on."""

# Starts the line on which the SDK reports a policy's mistake, as JSON.
REPORT = "haymow-build-report: "
# Where componentize-py shows the folders of the Python path, in the order that the build gives.
OWN, DEPENDENCIES = "/1/", "/2/"

# A filter whose view is just its inner context's need not copy that in and out. If the component
# has this custom section, the host puts a secret in this variable. During a read, the filter pushes
# it to the inner context as a user's text and returns nothing, and the host reads that context.
FORWARDING_SECTION, FORWARDING_VARIABLE = "haymow-forwarding-1", "HAYMOW_FORWARDING"
