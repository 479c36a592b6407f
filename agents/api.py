"""All that `bot/` may use of `agents/`. None of it imports LangGraph.

Each operation takes a `Transaction`, so that the bot can change its own tables and the agents' atomically:
`await database.write(cancel_thread, task_id, user_id)`. The bot reads the records, and changes them only
through these operations.
"""

from agents.cluster.delivery_leader import DeliveryLeader
from agents.core.approvers import is_group_id
from agents.core.chat_reader import ChatFile, ReadRequest, SearchHit, ThreadTranscript
from agents.core.encryption import Cipher
from agents.core.entities import (
    FIRING_ID_INFIX,
    Exposure,
    InboxMessage,
    InputRequest,
    Memory,
    Origin,
    OriginKind,
    OutboxEvent,
    Status,
    Thread,
)
from agents.core.errors import (
    ConfigurationError,
    LimitExceededError,
    NotFoundError,
    PermissionDeniedError,
    UpstreamError,
    UserFacingError,
)
from agents.core.message_ids import build_edit_id, build_mention_id
from agents.core.notifications import (
    ChannelShared,
    ConversationStatusChanged,
    Notification,
    OutboxEventAdded,
    PartialAnswer,
    TaskProgressChanged,
)
from agents.core.oauth_entities import Connection
from agents.core.redaction import redact_secrets
from agents.core.retry import call_with_retry
from agents.core.steps import Step, StepStatus, UsageTotal
from agents.core.task_supervisor import TaskSupervisor
from agents.core.trigger_definitions import MessageTrigger, ReactionTrigger, Trigger
from agents.core.trigger_entities import Firing, FiringSpec, FiringStatus, Schedule
from agents.core.urls import find_urls
from agents.db.blobs import Blob
from agents.db.column_types import JsonText, SanitizedText
from agents.db.database import Database
from agents.db.disk_space import check_disk_space
from agents.db.event_triggers import list_event_triggers
from agents.db.files import find_file
from agents.db.firings import find_firing
from agents.db.identity import get_restore_time
from agents.db.inbox import find_latest_user_message_id, get_latest_input_time, is_latest_input_a_result
from agents.db.input_requests import (
    get_request,
    list_open_requests,
    list_open_requests_with_approvers,
    list_requests_open_at,
    list_thread_requests,
)
from agents.db.memories import list_memories
from agents.db.message_copies import MessageCopy
from agents.db.oauth import delete_grant, list_connections
from agents.db.outbox import list_in_doubt_ids, list_outbox_backlog, list_pending_events
from agents.db.schedules import find_schedule, list_schedules
from agents.db.schema import build_partial_index, define_table, reference_thread
from agents.db.steps import sum_usage
from agents.db.threads import (
    TaskFilterColumn,
    find_channel_tasks,
    list_active_thread_ids,
    list_channel_threads_active_at,
    list_finished_tasks,
    list_running_task_ids,
    list_threads,
    list_unfinished_tasks,
)
from agents.db.transaction import Transaction
from agents.oauth.token_requests import revoke_tokens
from agents.services.approvers import get_approver_ids, list_decidable_requests, store_group_members
from agents.services.argument_validation import (
    InvalidArgumentError,
    describe_expected_types,
    list_schema_types,
)
from agents.services.blobs import iter_blob, store_blob
from agents.services.commands import (
    add_context_messages,
    cancel_thread,
    create_conversation,
    retry_thread,
    send_message,
)
from agents.services.continuation import copy_files, inherit_exposure
from agents.services.decisions import (
    Decision,
    NotApproverError,
    apply_decision,
    get_decidable_request,
    list_allowed_decisions,
)
from agents.services.event_firings import start_event_firing
from agents.services.files import MAX_FILE_BYTES, MEGABYTE, add_upload
from agents.services.firings import admit_firing, deny_firing, start_firing
from agents.services.forms import list_form_fields
from agents.services.input_requests import is_pull_request
from agents.services.memories import erase_memories, find_memory
from agents.services.message_changes import apply_deletion, apply_edit, lock_message_copies, update_title
from agents.services.outbox import delete_delivered_events
from agents.services.provenance import add_exposure, record_given_urls, record_user_urls
from agents.services.rejections import reject_with_message
from agents.services.schedule_timing import describe_timing, format_next_runs
from agents.services.schedules import lock_editable_schedule, remove_schedule, set_schedule_paused
from agents.services.sign_ins import SIGN_IN_LIFETIME_SECONDS, create_request_link
from agents.services.steps import VisibleSteps, list_visible_steps

__all__ = [  # noqa: RUF022
    # Conversations and tasks
    "InboxMessage",
    "Status",
    "Thread",
    "create_conversation",
    "send_message",
    "add_context_messages",
    "inherit_exposure",
    "cancel_thread",
    "retry_thread",
    # Queries on them
    "TaskFilterColumn",
    "find_channel_tasks",
    "find_latest_user_message_id",
    "get_latest_input_time",
    "is_latest_input_a_result",
    "list_active_thread_ids",
    "list_channel_threads_active_at",
    "list_finished_tasks",
    "list_running_task_ids",
    "list_threads",
    "list_unfinished_tasks",
    # Steps
    "Step",
    "StepStatus",
    "UsageTotal",
    "VisibleSteps",
    "list_visible_steps",
    "sum_usage",
    # Edits and deletions
    "MessageCopy",
    "apply_deletion",
    "apply_edit",
    "build_edit_id",
    "build_mention_id",
    "lock_message_copies",
    "update_title",
    # Approvals and questions
    "Decision",
    "InputRequest",
    "apply_decision",
    "reject_with_message",
    "describe_expected_types",
    "list_schema_types",
    "list_form_fields",
    "get_approver_ids",
    "get_decidable_request",
    "get_request",
    "get_restore_time",
    "is_pull_request",
    "list_allowed_decisions",
    "list_decidable_requests",
    "list_open_requests",
    "list_open_requests_with_approvers",
    "is_group_id",
    "store_group_members",
    "list_requests_open_at",
    "list_thread_requests",
    # Schedules and triggers
    "FIRING_ID_INFIX",
    "Firing",
    "FiringSpec",
    "Origin",
    "OriginKind",
    "start_firing",
    "start_event_firing",
    "Trigger",
    "MessageTrigger",
    "ReactionTrigger",
    "list_event_triggers",
    "admit_firing",
    "deny_firing",
    "find_firing",
    "FiringStatus",
    "Schedule",
    "find_schedule",
    "list_schedules",
    "describe_timing",
    "format_next_runs",
    "lock_editable_schedule",
    "remove_schedule",
    "set_schedule_paused",
    # Files and memories
    "MAX_FILE_BYTES",
    "MEGABYTE",
    "Memory",
    "add_upload",
    "copy_files",
    "check_disk_space",
    "Blob",
    "find_file",
    "iter_blob",
    "store_blob",
    "erase_memories",
    "find_memory",
    "list_memories",
    # Connections to MCP servers
    "SIGN_IN_LIFETIME_SECONDS",
    "Connection",
    "create_request_link",
    "delete_grant",
    "list_connections",
    "revoke_tokens",
    # Provenance
    "Exposure",
    "add_exposure",
    "find_urls",
    "record_given_urls",
    "record_user_urls",
    # For an implementation of `ChatReader`
    "ChatFile",
    "ReadRequest",
    "SearchHit",
    "ThreadTranscript",
    # The outbox
    "DeliveryLeader",
    "OutboxEvent",
    "delete_delivered_events",
    "list_in_doubt_ids",
    "list_outbox_backlog",
    "list_pending_events",
    # Notifications
    "Notification",
    "ConversationStatusChanged",
    "OutboxEventAdded",
    "PartialAnswer",
    "TaskProgressChanged",
    # Errors
    "ChannelShared",
    "ConfigurationError",
    "UserFacingError",
    "InvalidArgumentError",
    "LimitExceededError",
    "NotApproverError",
    "NotFoundError",
    "PermissionDeniedError",
    "UpstreamError",
    # The database, and the definition of the bot's own tables
    "Database",
    "Transaction",
    "JsonText",
    "SanitizedText",
    "build_partial_index",
    "define_table",
    "reference_thread",
    # Utilities
    "Cipher",
    "TaskSupervisor",
    "call_with_retry",
    "redact_secrets",
]
