"""A minimal Bolt app that connects Slack to an Agent Server. It is stateless, and reuses connections."""

import asyncio
import os
import uuid
from typing import Any

import aiohttp
import uvloop
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient


async def main() -> None:
    # uvicorn closes an idle connection after 5 s, which would reset a request that reuses it just then.
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=3))
    slack = AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], os.environ["SLACK_API_URL"], session=session)
    app = AsyncApp(client=slack)

    @app.event("app_mention")
    async def handle_mention(event: dict[str, Any]) -> None:
        post_arguments = {"channel": event["channel"], "thread_ts": event.get("thread_ts", event["ts"])}
        thread_id = uuid.uuid5(uuid.NAMESPACE_URL, str(post_arguments))
        post_arguments |= {"unfurl_links": False, "unfurl_media": False}
        message = {"role": "user", "content": event["text"]}
        run = {
            "assistant_id": "orchestrator",
            "input": {"messages": [message], "slack_thread": post_arguments, "is_awaited": True},
            "if_not_exists": "create",
        }
        async with session.post(
            f"{os.environ['SERVER_URL']}/threads/{thread_id}/runs/wait", json=run
        ) as response:
            state = await response.json()
        await slack.chat_postMessage(**post_arguments, text=state["messages"][-1]["content"])

    await AsyncSocketModeHandler(app).connect_async()  # type: ignore[no-untyped-call]
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
