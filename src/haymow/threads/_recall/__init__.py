"""A tool with which the model reads what its view has shortened or left out."""

from collections.abc import Callable

from haymow.threads._async import AsyncThread, sync_of
from haymow.threads._thread import Thread, component_of


def recall_tool(thread: Thread | AsyncThread) -> Callable[..., str]:
    """Return `recall(ref="", query="", offset=0) -> str`, for any framework to offer as a tool.

    It pages through one of the thread's messages, or searches them all, as they come out of the
    stack's filters. It stores nothing, and calls no model.
    """
    # Imported here, so that only a program which uses the tool waits for the guest SDK.
    from haymow.threads._recall._filtered import filtered_texts, filters_of
    from haymow.threads._recall._pages import look_up, page_tokens

    plain = sync_of(thread)
    if not isinstance(plain, Thread):
        raise TypeError(
            f"recall_tool takes a thread, as from threads.open(id), not a {type(thread).__name__}."
        )
    filters, tokens = filters_of(component_of(plain)), page_tokens(component_of(plain))

    def recall(ref: str = "", query: str = "", offset: int = 0) -> str:
        """Read or search earlier messages of this conversation, even if shortened or removed.

        Args:
            ref: The message to read, such as m12, as a note or a search names it. Empty for all.
            query: Words to search for. Empty to read the message instead.
            offset: Where to go on from, as the previous result says. 0 for the start.
        """
        # With a plain client, nothing has checked the model's arguments against their types.
        try:
            start = int(offset or 0)
        except (TypeError, ValueError, OverflowError):
            return "offset must be a whole number."
        texts = filtered_texts(plain, filters)
        return look_up(texts, str(ref or ""), str(query or ""), start, tokens)

    recall.__qualname__ = recall.__name__
    return recall
