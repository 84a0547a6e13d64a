"""Messages to and from each framework's own: `autogen`, `langchain` and `pydantic_ai`.

Each module has `decode` and `encode`, and imports its framework, so this imports none of them.
"""
