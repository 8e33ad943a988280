# For a Prometheus in the cluster that has no operator, and does not scrape annotated pods with their labels already.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: keylane
    kubernetes_sd_configs: [{ role: pod }]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_job, __meta_kubernetes_pod_container_port_name]
        regex: .*keylane.*;http
        action: keep
      - source_labels: [__meta_kubernetes_pod_label_job]
        target_label: job
