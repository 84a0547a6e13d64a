"""Messages to and from each framework's own: `autogen`, `langchain` and `pydantic_ai`.

Each module has `decode` and `encode`, and imports its framework, so none is imported here.
"""

from haymow._frameworks._mapping import from_json, output_tool, with_filtered

__all__ = ["from_json", "output_tool", "with_filtered"]
