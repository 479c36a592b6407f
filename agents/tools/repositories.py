"""The `checkout_repository` and `open_pull_request` tools."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, cast

from langchain_core.tools import BaseTool

from agents.core.errors import PermissionDeniedError, UserFacingError
from agents.repositories.manager import WorkingCopyManager
from agents.repositories.pull_requests import Proposal, build_proposal, publish_proposal
from agents.runtime.context import RunToolRuntime, get_tool_call_key
from agents.runtime.run import Run
from agents.services.input_requests import find_request_by_key
from agents.tools.approval_preview import require_approval
from agents.tools.closure_tools import closure_tool
from agents.tools.data_flow import declare_data_flow
from agents.tools.hints import mark_idempotent

REPOSITORY_TOOL_NAMES = ("checkout_repository", "open_pull_request")
_PULL_REQUEST_DESCRIPTION = (
    "Push all changes in a working copy, committed or not, and open a draft pull request. "
    "A person approves the diff first. Call it again to update the request."
)


def build_repository_tools(manager: WorkingCopyManager) -> list[BaseTool]:
    @mark_idempotent
    @declare_data_flow(source="a repository", reads_private_data=True)
    @closure_tool()
    async def checkout_repository(
        name: str, runtime: RunToolRuntime, ref: Annotated[str | None, "A branch, tag or commit."] = None
    ) -> str:
        """Check out a configured git repository into /workspace/<name>, and install its dependencies."""
        checkout, copy = await manager.check_out(runtime.context.run, name, ref and ref.strip())
        setup = copy.repository.setup
        return (
            f"{copy.repository.workspace_path} is checked out at {checkout.base_commit[:12]}. "
            f"A pull request would go into {checkout.base_branch}. "
            + (copy.setup_failure or (setup and f"The setup command `{setup}` succeeded."))
        ).strip()

    @closure_tool(description=_PULL_REQUEST_DESCRIPTION)
    async def open_pull_request(repository: str, title: str, body: str, runtime: RunToolRuntime) -> str:
        run = runtime.context.run
        approval = await run.database.read(find_request_by_key, run.thread, get_tool_call_key(runtime))
        if approval is None or approval.status != "approved":
            raise PermissionDeniedError("Nobody has approved this pull request.")
        with _mention_kept_changes():
            return await publish_proposal(manager, run, cast(Proposal, approval.args), approval.created_at)

    async def build_preview(run: Run, args: Mapping[str, Any]) -> Proposal:
        if not all(isinstance(args.get(name), str) for name in ("repository", "title", "body")):
            raise UserFacingError("repository, title and body are required, and must be strings.")
        with _mention_kept_changes():
            return await build_proposal(manager, run, args["repository"], args["title"], args["body"])

    return [checkout_repository, require_approval(open_pull_request, build_preview)]


@contextmanager
def _mention_kept_changes() -> Iterator[None]:
    try:
        yield
    except UserFacingError as error:
        raise UserFacingError(f"{error}\nAny changes are kept.") from None
