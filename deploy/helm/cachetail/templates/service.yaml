apiVersion: v1
kind: Service
metadata:
  {{- include "cachetail.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A pod that is not ready is the one whose /status you want.
  publishNotReadyAddresses: true
  selector:
    {{- include "cachetail.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 9464
      targetPort: http
