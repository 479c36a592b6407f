"""Serializes entities as Slack does in responses and events."""

import mimetypes
from pathlib import PurePosixPath

from sidethread.fake_slack.entities import Channel, File, Message, User
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace


def omit_empty(**fields: object) -> Json:
    """Return `fields` without the falsy values, which Slack omits."""
    return {name: value for name, value in fields.items() if value}


def serialize_message(slack: Workspace, source: Message, include_metadata: bool = True) -> Json:
    channel, author = slack.channels[source.channel], slack.users[source.user]
    body: Json = {"type": "message", "ts": source.ts, "user": source.user, "text": source.text}
    if replies := channel.threads.get(source.ts):
        body |= {"thread_ts": source.ts, "reply_count": len(replies), "latest_reply": replies[-1].ts}
    if source.deleted:
        return body | {"subtype": "tombstone", "user": "USLACKBOT", "hidden": True}
    if root := channel.by_ts.get(source.thread_ts or ""):
        body |= {"thread_ts": root.ts, "parent_user_id": "USLACKBOT" if root.deleted else root.user}
        if source.broadcast:
            body |= {"subtype": "thread_broadcast", "root": serialize_message(slack, root, include_metadata)}
    if author.bot_id or source.via_app:
        bot_id = author.bot_id or "B0OTHER"
        app_id = slack.app_id if author.id == slack.bot_user_id else "A0OTHER"
        profile = {"id": bot_id, "name": author.name if author.bot_id else "Other App", "app_id": app_id}
        body |= {"bot_id": bot_id, "app_id": app_id, "bot_profile": profile}
    if slack.is_shared(channel):
        body |= {"user_team": author.team, "source_team": author.team}
    file_serializer = _serialize_file_stub if author.id in slack.external_user_ids else serialize_file
    return body | omit_empty(
        team=not source.files and author.team,  # Absent on file shares, so an app cannot rely on it.
        blocks=source.blocks,
        attachments=source.attachments,
        metadata=include_metadata and source.metadata,
        files=[file_serializer(file) for file in source.files],
        edited=source.edited_ts and {"user": source.user, "ts": source.edited_ts},
        reactions=[{"name": name, "users": [slack.bot_user_id], "count": 1} for name in source.reactions],
    )


def serialize_file(source: File) -> Json:
    body = {
        "id": source.id,
        "name": source.name,
        "title": source.title or source.name,
        "user": source.user,
        "size": len(source.content),
        "mimetype": guess_mimetype(source),
        "filetype": PurePosixPath(source.name).suffix.removeprefix("."),
        "file_access": "visible",
        "url_private": source.url,
        "url_private_download": source.url,
        "permalink": source.url,
        "mode": "hosted",
    }
    if source.canvas_markdown is not None:
        return body | {
            "mode": "quip",
            "filetype": "quip",
            "mimetype": "application/vnd.slack-docs",
            "size": 0,
        }
    if source.transcript_cues is not None:
        return body | {"subtype": "slack_audio"} | _serialize_transcript(source, source.transcript_cues)
    return body


def _serialize_transcript(source: File, cues: list[str]) -> Json:
    if source.pending_poll_count or not cues:
        return {"transcription": {"status": "processing" if cues else "none"}}
    preview = {"content": cues[0], "has_more": len(cues) > 1}
    return {
        "transcription": {"status": "complete", "locale": "en-US", "preview": preview},
        "vtt": f"{source.url}?format=vtt",
    }


def serialize_forward(slack: Workspace, source: Message) -> Json:
    """Return the attachment that a message has when it forwards `source`."""
    return {
        "is_share": True,
        "is_msg_unfurl": True,
        "author_id": source.user,
        "author_name": slack.users[source.user].name,
        "channel_id": source.channel,
        "ts": source.ts,
        "text": source.text,
        **omit_empty(files=[serialize_file(file) for file in source.files]),
    }


def _serialize_file_stub(source: File) -> Json:
    return {"id": source.id, "mode": "file_access", "file_access": "check_file_info"}


def guess_mimetype(source: File) -> str:
    return mimetypes.guess_type(source.name)[0] or "application/octet-stream"


def serialize_user(slack: Workspace, source: User, *, include_locale: bool) -> Json:
    enterprise_id = "E0EXTERNAL" if source.id in slack.external_user_ids else slack.enterprise_id
    enterprise_user = {"id": source.id, "enterprise_id": enterprise_id, "teams": [source.team]}
    return {
        **omit_empty(enterprise_user=slack.enterprise_id and enterprise_user),
        "id": source.id,
        "team_id": source.team,
        "name": source.name.lower(),
        "real_name": source.name,
        "deleted": False,
        "tz": source.timezone,
        **omit_empty(locale=include_locale and source.locale),
        "is_bot": source.bot_id is not None,
        "is_restricted": source.guest,
        "is_ultra_restricted": False,
        "profile": {"real_name": source.name, "display_name": source.name, "team": source.team},
    }


def serialize_channel(slack: Workspace, source: Channel) -> Json:
    body: Json = {
        "id": source.id,
        "is_archived": False,
        "is_org_shared": source.is_org_shared,
        "is_pending_ext_shared": False,
    }
    body |= dict.fromkeys(["is_shared", "is_ext_shared"], slack.is_shared(source))
    if source.kind == "im":
        return body | {"is_im": True, "user": slack.list_members(source)[-1]}
    return body | {
        "name": source.name,
        "is_channel": True,
        "is_im": False,
        "is_mpim": source.kind == "mpim",
        "is_private": source.kind != "channel",
        "is_member": source.has_bot,
        "shared_team_ids": [slack.team_id, *([slack.sibling_team_id] if source.is_org_shared else [])],
    }
