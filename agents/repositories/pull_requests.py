"""Proposes a pull request for approval, and publishes exactly what was approved."""

import re
from dataclasses import replace
from typing import TypedDict

from agents.core.errors import LimitExceededError, UserFacingError
from agents.db.checkouts import Checkout, upsert_checkout
from agents.db.inbox import find_user_attributes
from agents.repositories.commit_builder import open_commit_builder
from agents.repositories.definition import RepositoryDefinition
from agents.repositories.hosting import HostingApi, PullRequest, build_hosting_api
from agents.repositories.manager import WorkingCopyManager
from agents.repositories.mirror import Mirror
from agents.repositories.stored_changes import list_changes
from agents.runtime.run import Run

MAX_DIFF_BYTES = 2_000_000
MAX_TITLE_LENGTH = 240  # GitLab allows 255 with its draft prefix
MAX_BODY_LENGTH = 60_000  # GitHub allows 65,536


class Proposal(TypedDict):
    """What the approver sees. `diff` leads from `parent_commit` to `tree`."""

    repository: str
    title: str
    body: str
    author: str
    branch: str
    base_branch: str
    parent_commit: str
    tree: str
    files: list[str]
    diff: str


async def build_proposal(manager: WorkingCopyManager, run: Run, name: str, title: str, body: str) -> Proposal:
    """Raise `UserFacingError` for whatever would make it fail, so that nobody approves it in vain."""
    repository = manager.get_repository(run, name)
    title = " ".join(title.replace("\0", "").split())
    if not 0 < len(title) <= MAX_TITLE_LENGTH or len(body) > MAX_BODY_LENGTH:
        raise LimitExceededError(
            f"title must have 1 to {MAX_TITLE_LENGTH} characters, and body at most {MAX_BODY_LENGTH:,}."
        )
    if not repository.token:
        raise UserFacingError(f"{repository.name} has no token in agent.py, so nothing can be pushed to it.")
    mirror = manager.get_mirror(repository)
    async with manager.open_copies(run, [repository]) as [copy], open_commit_builder(mirror) as builder:
        await copy.save_changes(run)
        checkout = (await manager.list_checkouts(run))[repository]
        await _find_open_request(build_hosting_api(repository), checkout)
        parent = await _fetch_parent_commit(mirror, checkout)
        changes = await run.database.read(list_changes, run.thread, repository.name)
        tree = await builder.write_tree(run.database, checkout.base_commit, changes)
        files = await builder.list_changed_files(parent, tree)
        diff = await builder.compute_diff(parent, tree)
    if not files and parent == checkout.base_commit:
        raise UserFacingError(f"{repository.workspace_path} has no changes, apart from ignored files.")
    if len(diff) > MAX_DIFF_BYTES:
        raise LimitExceededError(
            f"The diff has {len(diff):,} bytes, and at most {MAX_DIFF_BYTES:,} can be approved. "
            "Revert generated files, or split the change."
        )
    attributes = await run.database.read(find_user_attributes, run.thread.conversation_id, run.requester_id)
    # A name is the person's own text, and must not become markup or a mention on the host.
    author = " ".join(re.findall(r"\w[\w'.-]*", attributes.get("from", ""))) or run.requester_id
    return Proposal(
        repository=repository.name,
        title=title,
        body=f"{body.strip()}\n\nRequested by {author} in Slack.".lstrip(),
        author=author,
        branch=checkout.branch,
        base_branch=checkout.base_branch,
        parent_commit=parent,
        tree=tree,
        files=files,
        diff=diff.decode(errors="backslashreplace").replace("\0", r"\x00").removesuffix("\n"),
    )


async def publish_proposal(
    manager: WorkingCopyManager, run: Run, proposal: Proposal, proposed_at: float
) -> str:
    """Idempotent, and needs no working copy. Return the outcome, for the model."""
    repository = manager.get_repository(run, proposal["repository"])
    api = build_hosting_api(repository)
    async with manager.get_thread_lock(run):
        checkout = (await manager.list_checkouts(run))[repository]
        request = await _find_open_request(api, checkout)
        if proposal["files"]:
            await _push_proposal(manager.get_mirror(repository), run, checkout, proposal, proposed_at)
        if api is None:
            return _describe_branch_only(repository, checkout)
        try:
            if request:
                await api.update_pull_request(request, proposal["title"], proposal["body"])
                return f"Updated the pull request: {request.url}"
            request = await api.create_pull_request(
                checkout.branch, checkout.base_branch, proposal["title"], proposal["body"]
            )
        except UserFacingError as error:
            raise UserFacingError(f"The branch {checkout.branch} is pushed. {error}") from None
    if request.is_draft:
        return f"Opened a draft pull request: {request.url}"
    return f"Opened a pull request, not as a draft, because the repository allows none: {request.url}"


async def _push_proposal(
    mirror: Mirror, run: Run, checkout: Checkout, proposal: Proposal, proposed_at: float
) -> None:
    head = await _fetch_parent_commit(mirror, checkout)
    await mirror.ensure_commit(checkout.base_commit)
    changes = await run.database.read(list_changes, run.thread, checkout.repository_name)
    outdated_error = UserFacingError(
        "The files or the branch changed after the diff was shown, so nothing was pushed. Ask again."
    )
    async with open_commit_builder(mirror) as builder:
        if await builder.write_tree(run.database, checkout.base_commit, changes) != proposal["tree"]:
            raise outdated_error
        commit = await builder.create_commit(
            proposal["parent_commit"],
            proposal["tree"],
            proposal["title"],
            author_name=proposal["author"],
            author_id=run.requester_id,
            timestamp=proposed_at,
        )
        if head == commit:  # pushed before a crash
            return
        if head != proposal["parent_commit"] or checkout.branch != proposal["branch"]:
            raise outdated_error
        # Recorded first, so that the task still knows the branch as its own after a crash.
        checkout = replace(checkout, pushed_commits=[*checkout.pushed_commits, commit])
        await run.write(lambda transaction, _: upsert_checkout(transaction, checkout))
        await builder.push_commit(commit, checkout.branch)


async def _fetch_parent_commit(mirror: Mirror, checkout: Checkout) -> str:
    """Return the head of the task's branch, or the base commit if the branch does not exist."""
    await mirror.fetch_refs()
    head = (await mirror.list_refs("heads")).get(checkout.branch)
    if head and head not in checkout.pushed_commits:
        raise UserFacingError(
            f"The branch {checkout.branch} has commits that this task did not make, so nothing was pushed. "
            "A new task can check out that branch, and continue from it."
        )
    return head or checkout.base_commit


async def _find_open_request(api: HostingApi | None, checkout: Checkout) -> PullRequest | None:
    request = await api.find_pull_request(checkout.branch) if api else None
    if request and not request.is_open:
        raise UserFacingError(
            f"This task's pull request is merged or closed: {request.url}. Start a new task for more changes."
        )
    return request


def _describe_branch_only(repository: RepositoryDefinition, checkout: Checkout) -> str:
    return (
        f"Pushed the branch {checkout.branch} to {repository.url}. That host is not GitHub or GitLab, "
        f"so no pull request was opened. A person can open one into {checkout.base_branch}."
    )
