display_information:
  name: Sidethread
  description: Keeps talking while it works. Long jobs run as tasks, each in its own thread.
features:
  agent_view:
    agent_description: Keeps talking while it works. Long jobs run as tasks, each in its own thread.
    suggested_prompts:
    - title: What can you do?
      message: What can you help me with? Give me a few examples.
    - title: Check on my tasks
      message: How are my tasks going?
    - title: What do you remember?
      message: What notes do you have from our conversations here?
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: Sidethread
    always_online: true
  shortcuts:
  - name: Ask Sidethread
    type: message
    callback_id: ask_about_message
    description: Ask about this message
  slash_commands:
  - command: /tasks
    description: List or cancel tasks
    usage_hint: '[all | cancel <id> | memory | help]'
    should_escape: false
oauth_config:
  scopes:
    bot:
    - app_mentions:read
    - assistant:write
    - canvases:read
    - channels:history
    - channels:read
    - chat:write
    - commands
    - files:read
    - files:write
    - groups:history
    - groups:read
    - im:history
    - im:read
    - im:write
    - mpim:history
    - mpim:read
    - reactions:read
    - reactions:write
    - search:read.public
    - usergroups:read
    - users:read
settings:
  event_subscriptions:
    bot_events:
    - agent_session_stopped
    - app_home_opened
    - app_mention
    - channel_shared
    - message.channels
    - message.groups
    - message.im
    - message.mpim
    - reaction_added
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
