{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "cachetail.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "cachetail.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        # The alerts expect one job for each release, with a name that starts with "cachetail".
        - targetLabel: job
          replacement: cachetail/{{ .Release.Namespace }}/{{ .Release.Name }}
        # Unlike its address, a pod's name outlasts a restart.
        - targetLabel: instance
          sourceLabels: [__meta_kubernetes_pod_name]
{{- end }}
