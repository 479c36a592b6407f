"""Replaces the ids of a real workspace in an agent's definition with those of the simulated one."""

from collections.abc import Mapping
from dataclasses import replace

from agents.core.trigger_definitions import MessageTrigger
from agents.graph.agent_definition import ApprovalRules
from sidethread.fake_slack import FakeSlack
from sidethread.playground.agent_selection import SelectedAgent
from sidethread.playground.view_model import ALERT_CHANNEL_NAME, MONITOR_NAME


def replace_workspace_ids(agent: SelectedAgent, slack: FakeSlack) -> SelectedAgent:
    """Each message trigger watches #alerts for Ann, and a gate's `approvers` become Ann and Bob.

    #alerts gets the entry in `channels` of the first such trigger's channel that has one.
    """
    ids = {user.name: user.id for user in slack.users.values()}
    ids |= {channel.name: channel.id for channel in slack.channels.values()}

    def replace_approvers(rules: ApprovalRules) -> ApprovalRules:
        return {
            name: {**rule, "approvers": [ids["Ann"], ids["Bob"]]}
            if isinstance(rule, Mapping) and ("approvers" in rule or rule.get("allow_self_approval") is False)
            else rule
            for name, rule in rules.items()
        }

    definition = agent.definition
    trigger_ids = {"channel": ids[ALERT_CHANNEL_NAME], "owner": ids["Ann"]}
    triggers = [
        trigger.model_copy(update=trigger_ids | {"from_bots": trigger.from_bots and [ids[MONITOR_NAME]]})
        if isinstance(trigger, MessageTrigger)
        else trigger
        for trigger in definition.triggers
    ]
    subagents = [
        subagent.model_copy(update={"interrupt_on": replace_approvers(subagent.interrupt_on)})
        if subagent.interrupt_on
        else subagent
        for subagent in definition.subagents
    ]
    alert_channels = [
        definition.channels[trigger.channel]
        for trigger in definition.triggers
        if isinstance(trigger, MessageTrigger) and trigger.channel in definition.channels
    ]
    alert_entry = {ids[ALERT_CHANNEL_NAME]: alert_channels[0]} if alert_channels else {}
    updates = {
        "channels": {**definition.channels, **alert_entry},
        "triggers": triggers,
        "subagents": subagents,
        "interrupt_on": replace_approvers(definition.interrupt_on),
    }
    return replace(agent, definition=definition.model_copy(update=updates))
