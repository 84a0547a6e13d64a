"""Every view of `window` and `compact` is a request that its provider accepts, with no repair."""

import itertools
import pickle
import warnings

import pytest

import haymow_guest as guest
from haymow import formats
from haymow.formats import anthropic, openai_chat, openai_responses  # noqa: F401
from support.agents import AGENTS
from support.policies import Compact, Window, started, to_guest, to_host
from support.providers import check_cut, opens_with_thinking, thinking_prefixes

pytestmark = pytest.mark.slow

SEEDS = range(6)
POLICIES = {
    "window by tokens": (Window, {"MAX_TOKENS": 900}),
    "window by messages": (Window, {"MAX_MESSAGES": 5}),
    "window in blocks": (Window, {"MAX_TOKENS": 3000, "EVICT_TO": 500}),
    "compact": (Compact, {"MAX_TOKENS": 2500}),
    "compact that keeps thinking": (Compact, {"MAX_TOKENS": 2500, "KEEP_THINKING": True}),
}


def requests(name, provider, seed, rounds=45):
    """Before each call of the model: the view, its request, and the request of all messages."""
    kind, settings = POLICIES[name]
    policy, format = started(kind, **settings), getattr(formats, provider)
    whole = {"messages": []} if provider == "anthropic" else []
    for items, is_called in itertools.islice(AGENTS[provider](seed), rounds):
        for message in to_guest(format.decode(items)):
            policy.push(message)
        if isinstance(items, list):
            (whole["messages"] if provider == "anthropic" else whole).extend(items)
        if is_called:
            view = policy.messages()
            with warnings.catch_warnings(action="error", category=formats.FormatWarning):
                yield view, format.encode(to_host(view)), whole


@pytest.mark.parametrize("provider", AGENTS)
@pytest.mark.parametrize("name", POLICIES)
def test_every_view_keeps_the_providers_rules(name, provider):
    kind, settings = POLICIES[name]
    for seed in SEEDS:
        for view, request, whole in requests(name, provider, seed):
            check_cut[provider](request, whole)
            assert kind is Window or guest.estimate_tokens(view) <= settings["MAX_TOKENS"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_turn_in_progress_opens_with_its_thinking_if_that_is_kept(seed):
    name = "compact that keeps thinking"
    opened = {opens_with_thinking(request) for _, request, _ in requests(name, "anthropic", seed)}
    assert opened == {True, None}


@pytest.mark.parametrize("seed", SEEDS)
def test_compact_shows_no_thinking_after_its_prefix_has_changed(seed):
    made_from, last, shown = {}, [], 0
    for _, request, _ in requests("compact", "anthropic", seed):
        prefixes, blocks = thinking_prefixes(request)
        for signature, prefix in prefixes.items():
            # The model made a new block from the last request.
            assert signature in made_from or prefix[: len(last)] == last
            assert made_from.setdefault(signature, prefix) == prefix
        last, shown = blocks, shown + len(prefixes)
    assert shown


@pytest.mark.parametrize("provider", AGENTS)
@pytest.mark.parametrize("name", ["window in blocks", "compact"])
def test_a_view_follows_from_the_pushes_alone_even_through_a_pickle(name, provider):
    kind, settings = POLICIES[name]
    read, unread, restored = (started(kind, **settings) for _ in range(3))
    for items, _ in itertools.islice(AGENTS[provider](1), 60):
        for message in to_guest(getattr(formats, provider).decode(items)):
            for policy in (read, unread, restored):
                policy.push(message)
        restored = pickle.loads(pickle.dumps(restored))
        assert restored.messages() == read.messages()
    assert unread.messages() == read.messages()
