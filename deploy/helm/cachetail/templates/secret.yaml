{{- if and .Values.secrets .Values.existingSecret }}
{{- fail "set secrets or existingSecret, not both" }}
{{- end }}
{{- with .Values.secrets }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "cachetail.metadata" $ | nindent 2 }}
data:
  {{- range $name, $text := . }}
  {{- if not (kindIs "string" $text) }}
  {{- fail (printf "secrets.%s is not text: put it in quotes, or use --set-string" $name) }}
  {{- end }}
  {{ quote $name }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
