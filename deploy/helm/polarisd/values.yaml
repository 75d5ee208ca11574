# docs/reference/kubernetes.md explains each of these.

# Required: the image that you built from deploy/Containerfile, with its registry and tag.
image: ""
# Names of Secrets.
imagePullSecrets: []

cards:
  # Required unless emulated: the device plugin's name for the cards, as `kubectl describe node` shows it.
  resource: ""
  # On each node.
  count: 1

# Emulated devices in place of cards, on any cluster.
emulated:
  enabled: false
  replicas: 1

# Cards need this or `affinity`, to pick the nodes that have them.
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
# Groups that may open the cards' device nodes, by number, if those are not open to all.
supplementalGroups: []

# Each pod's request and limit: 40Gi for cards, 2Gi when emulated. Buffers get half of what a reserve leaves.
memory: ""
# Each pod's request. There is no limit.
cpu: 500m

# The volume that holds the xclbins, such as {persistentVolumeClaim: {claimName: xclbins}}.
xclbins: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt. If empty, the chart makes one.
  secret: ""
  # Also know tenants by certificates that its ca.crt has signed.
  clientCertificates: false

tenants:
  # A Secret with tenants.txtpb. If empty, the chart makes one, with a token for clients and one for an administrator.
  secret: ""

# How long open sessions may go on when a pod is stopped.
drainTimeout: 2m
# More flags for polarisd. They come last, so they win.
extraArgs: []

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may use the cards, and that may read metrics. An empty list admits nobody.
  clients:
    - podSelector: {}
  monitors:
    - podSelector: {}

podMonitor:
  enabled: false
  # What your Prometheus selects PodMonitors by.
  labels: {}
