"""Records what each thread's model has read, and which URLs no model wrote.

Both are in SQL and not in the history, so they survive a summary, a fork and a restart.
"""

from collections.abc import Sequence

from agents.core.entities import Exposure, InboxMessage, Thread
from agents.core.urls import find_urls, has_same_host, is_echo, normalize_url
from agents.db.known_urls import UrlOrigin, find_url_origin, insert_known_urls
from agents.db.transaction import Transaction

MAX_URL_COUNT = 2_000  # for one message or one part of a page; `fetch_page` asks for the rest

OTHER_MESSAGES = "other people's messages"
TASK_RESULT = "a task's result"


def add_exposure(thread: Thread, exposure: Exposure) -> None:
    thread.exposure = thread.exposure.merge_exposure(exposure)


def record_message_author(thread: Thread, message: InboxMessage) -> None:
    if message.kind not in ("message", "overheard"):
        return
    if message.author_id:
        add_exposure(thread, Exposure(author_ids=(message.author_id,)))
    else:
        add_exposure(thread, Exposure(untrusted_source=OTHER_MESSAGES))


def record_task_output(conversation: Thread, task: Thread) -> None:
    """A task's output can repeat anything that it has read."""
    add_exposure(conversation, task.exposure._replace(untrusted_source=TASK_RESULT))


def record_user_urls(transaction: Transaction, thread: Thread, text: str) -> None:
    """`text` must have been written by a person."""
    record_given_urls(transaction, thread, find_urls(text))


def record_given_urls(transaction: Transaction, thread: Thread, urls: Sequence[str]) -> None:
    """`urls` must have been written by people. Earlier ones have priority under `MAX_URL_COUNT`."""
    insert_known_urls(transaction, thread.conversation_id, urls[:MAX_URL_COUNT], "given")


def record_search_urls(transaction: Transaction, thread: Thread, query: str, urls: Sequence[str]) -> None:
    insert_known_urls(transaction, thread.conversation_id, exclude_echoes(urls, query), "given")


def record_page_urls(transaction: Transaction, thread: Thread, page_url: str, urls: Sequence[str]) -> None:
    """Record the `urls` found on the page that was requested as `page_url`."""
    page_origin = find_url_origin(transaction, thread.conversation_id, page_url)
    insert_known_urls(transaction, thread.conversation_id, *select_page_urls(page_url, page_origin, urls))


def select_page_urls(
    page_url: str, page_origin: UrlOrigin | None, urls: Sequence[str]
) -> tuple[Sequence[str], UrlOrigin]:
    """Return those of a page's `urls` that become known, and their origin."""
    if page_origin == "given":
        return urls[:MAX_URL_COUNT], "given"
    if normalize_url(page_url) is None:
        return [], "approved"
    # The server may echo the model's text in any encoding, but only its own host has received that text.
    same_host_urls = [url for url in exclude_echoes(urls, page_url) if has_same_host(url, page_url)]
    return [page_url, *same_host_urls], "approved"


def find_untrusted_source(thread: Thread, requester_id: str) -> str:
    """Name the text in `thread` that `requester_id` did not write, or return an empty string."""
    has_other_authors = any(author_id != requester_id for author_id in thread.exposure.author_ids)
    return thread.exposure.untrusted_source or (OTHER_MESSAGES if has_other_authors else "")


def exclude_echoes(urls: Sequence[str], model_text: str) -> list[str]:
    return [url for url in urls[:MAX_URL_COUNT] if normalize_url(url) and not is_echo(url, model_text)]
