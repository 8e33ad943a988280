global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each consumer group, with keylane in its name: the alerts and the dashboard add up by job.
  - job_name: keylane
    static_configs:
      - targets: ['worker:9464']
