apiVersion: 1
providers:
  - name: Keylane
    type: file
    options:
      # Mount dashboard.json in this folder.
      path: /var/lib/grafana/dashboards
