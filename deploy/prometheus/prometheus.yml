global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # One job for each leader with its standbys. The alerts expect its name to start with "cachetail".
  - job_name: cachetail
    static_configs:
      - targets: ["cachetail:9464"]
