"""`wrap` finds threads in each store that has an index of keys."""

import httpx2

import haymow
from haymow import Threads


def test_a_request_finds_its_thread_in_each_store(location):
    def provider(_request):
        message = {"role": "assistant", "content": "Yes."}
        return httpx2.Response(200, json={"choices": [{"message": message}]})

    def thread_of(*texts):
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": it} for n, it in enumerate(texts)
        ]
        with Threads(location, component=haymow.load("in-memory", sandbox=False)) as threads:
            http = haymow.wrap(
                httpx2.Client(transport=httpx2.MockTransport(provider)), threads, scope="a%"
            )
            response = http.post("http://127.0.0.1/chat/completions", json={"messages": messages})
            return response.headers["haymow-thread"]

    first, other = thread_of("a"), thread_of("b")
    assert thread_of("a", "Yes.", "c") == first != other
    assert thread_of("c", "Yes.", "d") == first
    fork = thread_of("a", "Yes.", "C")
    with Threads(location) as threads:
        parents = {info.id: info.parent for info in threads.list(scope="a%")}
    assert parents == {first: None, other: None, fork: first}
