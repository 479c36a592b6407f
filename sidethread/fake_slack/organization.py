"""The `auth.teams.list` and `usergroups.list` methods."""

from sidethread.fake_slack.entities import ApiArguments
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace


def list_teams(slack: Workspace, args: ApiArguments) -> Json:
    team_ids = [slack.sibling_team_id, slack.team_id] if slack.is_org_install else [slack.team_id]
    return {"teams": [{"id": team_id, "name": team_id} for team_id in team_ids]}


def list_user_groups(slack: Workspace, args: ApiArguments) -> Json:
    slack.require_scope("usergroups:read")
    user_groups = slack.user_groups if slack.get_requested_team_id(args) == slack.team_id else {}
    return {
        "usergroups": [
            {"id": group_id, "team_id": slack.team_id}
            | ({"users": user_ids} if args.get_bool("include_users") else {})
            for group_id, user_ids in user_groups.items()
        ]
    }
