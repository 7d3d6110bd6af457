apiVersion: 1
providers:
  - name: cachetail
    type: file
    options:
      path: /etc/dashboards
