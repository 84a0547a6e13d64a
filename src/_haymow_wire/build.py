"""What the build and the SDK, which runs inside it, must agree on."""

# Starts the line on which the SDK reports a policy's mistake, as JSON.
REPORT = "haymow-build-report: "
# Where componentize-py shows the folders of the Python path, in the order that the build gives.
OWN, DEPENDENCIES = "/1/", "/2/"
