apiVersion: 1
providers:
  - name: sketchd
    options: { path: /etc/grafana/dashboards }
