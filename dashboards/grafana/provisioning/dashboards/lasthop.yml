apiVersion: 1
providers:
  - name: lasthop
    folder: Lasthop
    type: file
    options:
      path: /etc/grafana/dashboards
