import pytest

from agents import define_deep_agent
from agents.core.errors import ConfigurationError

_COMMON = {"channel": "C01", "prompt": "Do it."}
SCHEDULE = {**_COMMON, "type": "schedule", "name": "digest", "owner": "U01", "cron": "0 9 * * 1-5"}
MESSAGE = {**_COMMON, "type": "message", "name": "triage", "owner": "U01", "from_bots": ["B01"]}
REACTION = {**_COMMON, "type": "reaction", "name": "ticket", "emoji": ":Ticket:"}
WEBHOOK = {**_COMMON, "type": "webhook", "name": "ci", "owner": "U01", "secret": "0123456789abcdef\n"}


def test_each_type_is_accepted_as_people_write_it():
    untidy_schedule = SCHEDULE | {"cron": " 0  9 * * sat-sun", "timezone": "america/new york"}
    agent = define_deep_agent(triggers=[untidy_schedule, MESSAGE, REACTION, WEBHOOK])
    schedule, message, reaction, webhook = agent.triggers
    assert (schedule.cron, schedule.timezone) == ("0 9 * * SAT-7", "America/New_York")
    assert (message.from_bots, reaction.emoji) == (["B01"], "ticket")
    assert webhook.secret.get_secret_value() == "0123456789abcdef"
    assert "0123456789abcdef" not in repr(agent)


@pytest.mark.parametrize(
    ("triggers", "expected"),
    [
        ([SCHEDULE | {"type": "shedule"}], "trigger 'digest': there is no type 'shedule'. Did you mean"),
        ([SCHEDULE | {"time_zone": "UTC"}], "there is no field 'time_zone'. Did you mean 'timezone'?"),
        ([SCHEDULE | {"timezone": "Berlin"}], "no timezone 'Berlin'. Did you mean 'Europe/Berlin'?"),
        ([SCHEDULE | {"cron": "0 25 * * *"}], "'digest': cron: cron '0 25 * * *' is invalid: bad hour"),
        ([SCHEDULE | {"cron": "0 9 * *"}], "five fields"),
        ([SCHEDULE | {"channel": "#general"}], "channel: '#general' is not a channel id"),
        ([SCHEDULE | {"prompt": " "}], "trigger 'digest': prompt"),
        ([REACTION | {"type": "message"}], "there is no field 'emoji'"),
        ([_COMMON | {"type": "message", "name": "a"}], "trigger 'a': owner: Field required"),
        ([MESSAGE | {"pattern": "("}], "pattern: '(' is not a regular expression"),
        ([MESSAGE | {"from_bots": "B01"}], "trigger 'triage': from_bots"),
        ([WEBHOOK | {"secret": ""}], "secret: it must have at least 16 characters"),
        ([WEBHOOK, WEBHOOK], "2 triggers are named 'ci'"),
        (["digest"], "triggers: 0: it must be a dict with a 'type'"),
    ],
)
def test_a_mistake_is_reported_with_its_location(triggers, expected):
    with pytest.raises(ConfigurationError) as error:
        define_deep_agent(triggers=triggers)
    assert expected in str(error.value)
