{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cachetail.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # An outage of MySQL or Redis makes every pod unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "cachetail.selector" . | nindent 6 }}
{{- end }}
