# A Slack app for Lasthop's witness, which can list and read the channels that it is invited to.
# docs/guides/witness.md says how to use it. It takes no events, and cannot post.
display_information:
  name: Lasthop witness
  description: Checks that requests to a bot were answered
features:
  bot_user:
    display_name: lasthop-witness
oauth_config:
  scopes:
    bot:
      - channels:history
      - channels:read
      - groups:history
      - groups:read
      - mpim:history
      - mpim:read
settings:
  socket_mode_enabled: false
  token_rotation_enabled: false
