apiVersion: 1
datasources:
  - name: Lasthop
    uid: lasthop
    type: grafana-postgresql-datasource
    url: lasthop:19432
    user: grafana
    secureJsonData:
      password: $LASTHOP_READ_TOKEN
    jsonData:
      database: lasthop
      sslmode: disable
      postgresVersion: 1500
      # As many statements as Lasthop runs at once. Others wait here, and not 5 seconds there.
      maxOpenConns: 2
