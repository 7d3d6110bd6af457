{{- if not .Values.config.rules }}
{{- fail "config.rules is empty: set config.mysql, config.redis and config.rules, as in deploy/helm/example-values.yaml" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cachetail.metadata" . | nindent 2 }}
data:
  cachetail.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
