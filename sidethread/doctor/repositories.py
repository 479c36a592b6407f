"""Checks each declared repository and its token's rights."""

from agents.core.errors import UserFacingError
from agents.repositories.access_check import check_read_access, check_write_access
from agents.repositories.definition import RepositoryDefinition
from sidethread.doctor.check_result import CheckResult

_DETAILS_BY_PROVIDER = {
    "github": "Its token can push and list pull requests. GitHub does not say whether it may open one.",
    "gitlab": "Its token can push and open merge requests.",
    "git": "Its token can push. For pull requests on GitHub Enterprise or GitLab, set its 'provider'.",
}


async def check_repository(repository: RepositoryDefinition) -> CheckResult:
    subject = f"Repo {repository.name}"
    try:
        summary = f"It can be read, and its default branch is {await check_read_access(repository)}."
        if not repository.token:
            return CheckResult("warn", subject, f"{summary} It has no token, so nothing can be pushed.")
        await check_write_access(repository)
    except UserFacingError as error:
        return CheckResult("FAIL", subject, str(error))
    return CheckResult("ok", subject, f"{summary} {_DETAILS_BY_PROVIDER[repository.provider]}")
