# A Prometheus that watches a live mesh: prometheus --config.file prometheus.yml
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: meshbandit
    authorization:
      credentials_file: http-token # The sidecars' bearer token, in a file beside this one.
    static_configs:
      - targets: ["berlin:8080", "lima:8080", "osaka:8080"]
