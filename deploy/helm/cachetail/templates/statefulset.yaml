{{- $name := include "cachetail.name" . }}
{{- $secret := .Values.existingSecret | default (and .Values.secrets $name) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "cachetail.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}
  # The pods elect their leader in Redis, so none has to wait for another.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "cachetail.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cachetail.labels" . | nindent 8 }}
      annotations:
        # Rules are reloaded. A change of anything else has to restart the pods.
        checksum/settings: {{ omit .Values.config "rules" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A stop takes up to 6 seconds.
      terminationGracePeriodSeconds: 15
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: cachetail
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/cachetail/cachetail.yaml]
          env:
            - name: CACHETAIL_STATE_DIR
              value: /var/lib/cachetail
            - name: CACHETAIL_HTTP__LISTEN
              value: 0.0.0.0:9464
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 9464
          # Alive even while MySQL or Redis is away, which a restart would not mend.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # The folder, because a file mounted with subPath is never updated.
            - { name: config, mountPath: /etc/cachetail, readOnly: true }
            - { name: state, mountPath: /var/lib/cachetail }
            {{- if $secret }}
            - { name: secrets, mountPath: /secrets, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- if $secret }}
        - name: secrets
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "cachetail.selector" . | nindent 20 }}
        {{- end }}
      {{- range $setting := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $setting }}
      {{ $setting }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
