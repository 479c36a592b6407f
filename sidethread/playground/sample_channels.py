"""A public and a private channel with some history, for trying the tools that read Slack."""

import time

from sidethread.fake_slack import FakeSlack, Message

# Each thread is its age in hours, and then its messages as an author and a text.
type _Thread = tuple[int, list[tuple[str, str]]]

_INCIDENTS: list[_Thread] = [
    (
        70,
        [
            ("Bob", "Checkout is timing out for about 8% of orders."),
            ("Ann", "The connection pool was full. I doubled it, and checkout has recovered."),
        ],
    ),
    (46, [("Ann", "The TLS certificate for the status page expires in 12 days. Who can renew it?")]),
    (
        22,
        [
            ("Bob", "Decision: the database upgrade is on Friday evening."),
            ("Ann", "Friday is the last day of the sale, so that is our busiest evening."),
            ("Bob", "Good point. Friday is off: the database upgrade moves to Tuesday morning."),
        ],
    ),
    (3, [("Bob", "The certificate is renewed.")]),
]
_HIRING: list[_Thread] = [
    (50, [("Ann", "The budget for a second on-call engineer is approved.")]),
    (5, [("Ann", "Two candidates are through to the last interview. Keep this in here for now.")]),
]


def add_sample_channels(slack: FakeSlack) -> None:
    user_ids = {user.name: user.id for user in slack.users.values()}
    threads_by_channel = {
        slack.add_channel("incidents"): _INCIDENTS,
        slack.add_channel("hiring", private=True, members=[user_ids["Ann"]]): _HIRING,
    }
    for channel_id, threads in threads_by_channel.items():
        for age_hours, messages in threads:
            started_at = time.time() - age_hours * 3600
            for index, (author, text) in enumerate(messages):
                ts, thread_ts = f"{started_at + index * 600:.6f}", f"{started_at:.6f}" if index else None
                slack.restore_message(Message(channel_id, ts, user_ids[author], text, thread_ts))
