"""`compare`: every policy over every conversation, with one conversation in memory at a time."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from haymow._comparison._prices import Prices, choose_prices
from haymow._comparison._recording import Recording
from haymow._comparison._replay import Policy, Request, component_policy, keep_everything, replay
from haymow._comparison._report import HtmlReport, plotly_script
from haymow._comparison._results import Comparison, Totals
from haymow._comparison._summary import caveats
from haymow._comparison._tokenizers import Tokenizer, choose_tokenizer
from haymow._loading import Source, load_each
from haymow._terminal import printable
from haymow._transcripts import Transcript, read_messages, read_path, read_rows
from haymow.errors import MessageError
from haymow.host import Component, Env
from haymow.messages import MessageLike
from haymow.threads import AsyncThread, Thread, describe_thread, export_rows, sync_of

_logger = logging.getLogger("haymow")

_BASELINE = "keep everything"

Location = str | os.PathLike[str]
# Told a conversation's name, and the share of the work on it that is done.
Progress = Callable[[str, float], None]


def compare(
    conversations: Location | Iterable[Location | Thread | AsyncThread | Sequence[MessageLike]],
    policies: Mapping[str, Source | Component] | Iterable[Source | Component],
    *,
    env: Env | None = None,
    tokenizer: str | Callable[[str], int] | None = None,
    prices: str | None = None,
    cache_read: float | None = None,
    cache_write: float | None = None,
    cache_ttl: float = 300,
    html: Location | None = None,
) -> Comparison:
    """Replay conversations through each policy, and measure its requests. No model is called.

    Args:
        conversations: A transcript file or a folder, or any number of these, threads, and lists
            of messages. A list may be in any format that a file may.
        policies: Components, or what `load` takes. A mapping gives them names.
        env: Settings for the policies that are not loaded yet.
        tokenizer: tiktoken's name for an encoding or a model, or a function from a text to its
            number of tokens. By default they are estimated, as the built-in policies do.
        prices: A model that genai-prices knows, for the cache's prices and a cost in dollars.
        cache_read: The price of a cached token, where plain input is 1. By default 0.1.
        cache_write: The price of any other token. By default 1.25.
        cache_ttl: The seconds without a call after which the cache expires, in conversations that
            have times. With 0 it never does.
        html: Where to write a report that shows every request. It needs the `compare` extra.
    """
    chosen = choose_prices(prices, cache_read, cache_write, cache_ttl)
    counter = choose_tokenizer(tokenizer)
    if html is not None:
        plotly_script()  # A missing extra is reported before any policy is built.
    named, loaded = _named(policies), []
    components = load_each([(policy, None) for _, policy in named], env=env)
    for (name, _), component in zip(named, components, strict=True):
        name = component.name if name is None else name
        loaded.append((name, component_policy(name, component)))
    skipped: list[str] = []

    def skip(cause: str) -> None:
        _logger.warning("Skipped %s", printable(cause))
        skipped.append(cause)

    transcripts = _transcripts(conversations, skip)
    return run_comparison(transcripts, loaded, chosen, counter, skipped=skipped, html=html)


def run_comparison(
    transcripts: Iterable[Transcript],
    policies: Sequence[tuple[str, Policy]],
    prices: Prices,
    tokenizer: Tokenizer,
    *,
    skipped: Sequence[str] = (),
    html: Location | None = None,
    progress: Progress = lambda _name, _done: None,
) -> Comparison:
    """`skipped` may grow while `transcripts` is read."""
    everyone: list[tuple[str, Callable[[Recording], Iterator[Request]]]]
    everyone = [
        (_BASELINE, keep_everything),
        *((name, partial(replay, it)) for name, it in policies),
    ]
    totals = [Totals() for _ in everyone]
    baseline, conversations = totals[0], 0
    with ExitStack() as stack:
        report = None if html is None else stack.enter_context(HtmlReport(Path(html)))
        for transcript in transcripts:
            recording = Recording(transcript, tokenizer, prices.ttl)
            conversations += 1
            if not recording.calls:
                continue
            page = report.start(recording) if report else None
            for index, ((_, requests), total) in enumerate(zip(everyone, totals, strict=True)):
                for done, request in enumerate(requests(recording), 1):
                    # What a fork inherits was paid for once, in the conversation that it came from.
                    if request.call.start >= transcript.inherited:
                        total.add(request)
                    if page:
                        page.add(index, request)
                    progress(transcript.name, (index + done / len(recording.calls)) / len(everyone))
        if not baseline.tokens:
            raise MessageError(
                "There is no model call to replay. A conversation needs an assistant's message "
                "that follows another message."
            )
        first, *rest = (
            total.measures(name, prices, baseline)
            for (name, _), total in zip(everyone, totals, strict=True)
        )
        comparison = Comparison(
            policies=rest,
            baseline=first,
            conversations=conversations,
            calls=baseline.calls,
            names_needed=baseline.names,
            quotes_needed=baseline.lines,
            tokenizer=tokenizer.name,
            prices=prices.model,
            cache_read=prices.read,
            cache_write=prices.write,
            cache_ttl=prices.ttl,
            timed_calls=baseline.timed,
            expired_calls=baseline.expired,
            reported_calls=baseline.reported_calls,
            reported_tokens=baseline.reported_tokens,
            counted_tokens=baseline.counted_tokens,
            skipped=list(skipped),
            caveats=caveats(baseline, prices.ttl),
        )
        if report:
            report.write(comparison)
    return comparison


def of_thread(thread: Thread) -> Transcript:
    return read_rows(export_rows(thread), describe_thread(thread.scope, thread.id))


def _named(policies: Any) -> list[tuple[str | None, Any]]:
    if isinstance(policies, Mapping):
        return list(policies.items())
    if isinstance(policies, str | bytes | os.PathLike | Component):
        policies = [policies]
    return [(_name(policy), policy) for policy in policies]


def _name(policy: Any) -> str | None:
    if isinstance(policy, list | tuple) and all(map(_name, policy)):
        return ",".join(map(str, policy))
    return os.fsdecode(policy) if isinstance(policy, str | os.PathLike) else None


def _transcripts(conversations: Any, skip: Callable[[str], None]) -> Iterator[Transcript]:
    if isinstance(conversations, str | os.PathLike | Thread | AsyncThread):
        conversations = [conversations]
    for number, conversation in enumerate(conversations, 1):
        if isinstance(conversation, str | os.PathLike):
            yield from read_path(conversation, skip=skip)
        elif isinstance(conversation, Thread | AsyncThread):
            yield of_thread(sync_of(conversation))
        else:
            yield read_messages(conversation, f"conversation {number}")
