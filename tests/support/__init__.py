"""What the tests share: components, conversations, servers and scripted models."""
