{{/* At most 52 characters, which leaves room for the suffix of a StatefulSet's revision label. */}}
{{- define "cachetail.name" -}}
{{- $name := ternary .Release.Name (printf "%s-cachetail" .Release.Name) (contains "cachetail" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "cachetail.selector" -}}
app.kubernetes.io/name: cachetail
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cachetail.labels" -}}
{{ include "cachetail.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "cachetail.metadata" -}}
name: {{ include "cachetail.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "cachetail.labels" . | nindent 2 }}
{{- end }}
