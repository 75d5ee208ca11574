apiVersion: v1
kind: Pod
metadata:
  name: {{ include "polarisd.name" . | trunc 58 }}-test
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "polarisd.testLabels" . | nindent 4 }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "polarisd.podBasics" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "polarisd.containerBasics" . | nindent 6 }}
      command:
        - sh
        - -ec
        - |
          # Just after an update, a DNS cache may still give the old pod's address.
          patiently() {
            for pause in 1 2 4 8 8 12; do "$@" && return; sleep $pause; done
            "$@"
          }
          is_refused() {
            if answer=`polarisctl devices 2>&1`; then echo "but was let in"; exit 1; fi
            echo "$answer"
            echo "$answer" | grep -q POLARIS_TOKEN_FILE
          }
          echo "A stranger must be refused:"
          patiently is_refused
          {{- if not .Values.tenants.secret }}
          echo "A client must be served:"
          export POLARIS_TOKEN_FILE=/run/polaris/token
          patiently polarisctl devices
          {{- if .Values.emulated.enabled }}
          array_add
          {{- end }}
          {{- end }}
      env:
        - {name: POLARIS_SERVER, value: {{ include "polarisd.host" . | quote }}}
        - {name: POLARIS_TLS_CA, value: /run/polaris/ca.crt}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 128Mi}
      volumeMounts:
        - {name: credentials, mountPath: /run/polaris, readOnly: true}
  volumes:
    - name: credentials
      projected:
        sources:
          - secret:
              name: {{ include "polarisd.tlsSecret" . | toJson }}
              items: [{key: ca.crt, path: ca.crt}]
          {{- if not .Values.tenants.secret }}
          - secret:
              name: {{ include "polarisd.name" . }}-client
              items: [{key: token, path: token}]
          {{- end }}
