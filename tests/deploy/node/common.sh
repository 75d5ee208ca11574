# shellcheck shell=bash
# What the scripts of the node check share. They run in the folder that tools/check_install has prepared.
# shellcheck disable=SC2034
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../..")
chart=$checkout/deploy/helm/polarisd
image=localhost/polarisd:1
# These exist only within the check's own network namespace.
control_address=10.77.0.1
node_address=10.77.0.2
pod_addresses=10.88.0.0/24
# How long the cluster's DNS caches an answer, in seconds.
dns_cache=30
export PATH=$PWD/kubernetes/bin:$PATH KUBECONFIG=$PWD/run/kubeconfig KUBECACHEDIR=$PWD/run/cache
export HELM_CACHE_HOME=$PWD/run/helm HELM_CONFIG_HOME=$PWD/run/helm HELM_DATA_HOME=$PWD/run/helm

# eventually SECONDS COMMAND...: repeats the command until it succeeds.
eventually() {
  local end=$((SECONDS + $1)) output
  until output=$("${@:2}" 2>&1); do
    if ((SECONDS >= end)); then
      echo "still failing after $1 s: ${*:2}: $output" >&2
      return 1
    fi
    sleep 1
  done
}

# on_node SCRIPT: runs it as root in the virtual machine, and stops at the first failure.
on_node() {
  timeout 300 ssh -F none -i run/ssh -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no -o LogLevel=ERROR \
    -o ConnectTimeout=10 -o BatchMode=yes -o ControlMaster=auto -o ControlPath=run/ssh.socket -o ControlPersist=30m \
    "root@$node_address" "set -e; $1"
}
