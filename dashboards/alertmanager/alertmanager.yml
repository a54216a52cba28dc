route:
  receiver: warn
  # One message for a surface, however many reasons it has.
  group_by: [alertname, surface]
  group_wait: 30s
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: page
      repeat_interval: 1h

# Nobody is told anything until these point at your own pager and chat. Choose a channel that
# Lasthop does not audit: the alert about a dead surface cannot travel over that surface.
receivers:
  - name: page
    webhook_configs:
      - url: http://host.docker.internal:19471/page
        send_resolved: true
  - name: warn
    webhook_configs:
      - url: http://host.docker.internal:19471/warn
        send_resolved: true
