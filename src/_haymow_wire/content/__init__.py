"""A message's parts as the WIT values of each version of the interface, and back."""
