#!/usr/bin/env bash
# A Kubernetes cluster with real kubelets, without Docker. Needs root. namespaces.py drives it.
#
#   namespace-cluster.sh serve DIRECTORY     # with images.tar in it
#
# It runs one command for each line of its input and answers `ok`. When the input ends, however its parent
# died, so does the cluster: all of it lives in one PID namespace, and its names in a private /run.
#
# A kubelet on a bare host rewrites kernel settings and cgroups. Here every host is a network namespace with
# no link to the outside. A node also has its own mount, PID, UTS, IPC and cgroup namespaces, sees copies of
# the host-wide sysctls, and gets one private cgroup v2 subtree. Never start a kubelet outside of that.
set -euo pipefail
LAB=$2
NET=10.250.0 API=10.96.0.1 NODES="1 2"
export KUBECONFIG=$LAB/admin.conf
declare -A node_pid

serve() {
  CGROUP=$(findmnt -n -t cgroup2 -o TARGET | head -1)
  : "${CGROUP:?no cgroup v2 hierarchy is mounted}"
  export CGROUP=$CGROUP/$(basename "$LAB")
  trap clean_up EXIT
  trap : INT TERM
  unshare --net --mount --pid --kill-child --mount-proc tini -- "$0" control-plane "$LAB"
}

clean_up() {
  remove_cgroup "$CGROUP"
  rm -rf "$LAB"
}

remove_cgroup() { # Waits for its processes to end.
  for _ in $(seq 600); do
    if [ ! -d "$1" ] || find "$1" -depth -type d -exec rmdir {} + 2>/dev/null; then break; fi
    sleep 0.1
  done
}

daemon() {
  local name=$1
  shift
  "$@" </dev/null >>"$LAB/$name.log" 2>&1 &
}

kubeconfig() { # FILE USER GROUP
  local token
  token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
  echo "$token,$2,$1,$3" >>"$LAB/tokens.csv"
  cat >"$LAB/$1.conf" <<END
{apiVersion: v1, kind: Config, current-context: lab,
 clusters: [{name: lab, cluster: {server: "https://$API", certificate-authority: "$LAB/pki/ca.crt"}}],
 users: [{name: $1, user: {token: "$token"}}], contexts: [{name: lab, context: {cluster: lab, user: $1}}]}
END
}

control_plane() {
  mount -t tmpfs tmpfs /run
  ip link set lo up
  ip link add br0 address 02:00:00:00:00:01 type bridge
  ip addr add $NET.1/24 dev br0
  ip addr add $API/32 dev br0
  ip link set br0 up
  ip route add default dev br0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  kubeadm init phase certs all --cert-dir "$LAB/pki" --apiserver-advertise-address $NET.1 \
    --kubernetes-version "$(kubeadm version -o short)" >/dev/null
  kubeconfig admin admin system:masters
  for i in $NODES; do
    kubeconfig "node$i" "system:node:node$i" system:nodes
    ip route add "10.244.$i.0/24" via "$NET.1$i"
  done
  daemon etcd etcd --data-dir /run/etcd
  daemon apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 \
    --advertise-address $NET.1 --service-cluster-ip-range 10.96.0.0/16 --authorization-mode Node,RBAC \
    --tls-cert-file "$LAB/pki/apiserver.crt" --tls-private-key-file "$LAB/pki/apiserver.key" \
    --token-auth-file "$LAB/tokens.csv" --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$LAB/pki/sa.pub" --service-account-signing-key-file "$LAB/pki/sa.key" \
    --kubelet-preferred-address-types InternalIP --kubelet-client-key "$LAB/pki/apiserver-kubelet-client.key" \
    --kubelet-client-certificate "$LAB/pki/apiserver-kubelet-client.crt"
  for i in $NODES; do power_on "$i"; done
  until kubectl get --raw /readyz >/dev/null 2>&1; do
    [ $SECONDS -lt 180 ] || { tail "$LAB/apiserver.log" >&2; exit 1; }
    sleep 0.5
  done
  daemon controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --root-ca-file "$LAB/pki/ca.crt" --service-account-private-key-file "$LAB/pki/sa.key"
  daemon scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  echo ok
  while read -r command node argument; do
    "$command" "${node#node}" "$argument" >&2
    echo ok
  done
}

power_on() {
  local i=$1 dir=$LAB/node$1
  ip netns add "node$i"
  ip link add "n$i" type veth peer name eth0 address "02:00:00:00:01:0$i" netns "node$i"
  ip link set "n$i" master br0 up
  ip -n "node$i" -batch - <<END
link set lo up
addr add $NET.1$i/24 dev eth0
link set eth0 up
route add default via $NET.1
END
  mkdir -p "$dir"/{cni,lib,log} "$CGROUP/node$i"
  [ -p "$dir/restart" ] || mkfifo "$dir/restart"
  cat >"$dir/cni/10-lab.conflist" <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.244.$i.0/24"}}]}
END
  cat >"$dir/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/loopkeeper-pause:e2e"
  restrict_oom_score_adj = true
  disable_cgroup = true
  disable_apparmor = true
  cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
END
  cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $LAB/pki/ca.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}
syncFrequency: 3s
END
  daemon "node$i" sh -c 'echo $$ >"$1/cgroup.procs"; shift; exec "$@"' - "$CGROUP/node$i" \
    nsenter --net="/run/netns/node$i" unshare --mount --pid --uts --ipc --cgroup --kill-child --mount-proc \
    tini -- "$0" boot "$LAB" "$i"
  node_pid[$i]=$!
}

power_off() {
  # The link goes first: a machine that loses power closes no connection.
  ip link del "n$1"
  kill -9 "${node_pid[$1]}"
  wait "${node_pid[$1]}" 2>/dev/null || true
  ip netns del "node$1"
  # A reboot leaves none. A kubelet that finds some spends seconds on each, and gives up before it registers.
  remove_cgroup "$CGROUP/node$1"
}

cut_link() { ip link set "n$1" nomaster; }
restore_link() { ip link set "n$1" master br0; }
restart_kubelet() { echo >"$LAB/node$1/restart"; }
kill_container() { nsenter --target "${node_pid[$1]}" --mount ctr -n k8s.io tasks kill --signal KILL "$2"; }

boot() { # Runs inside a node's namespaces.
  local dir=$LAB/node$1
  hostname "node$1"
  mount -t tmpfs tmpfs /run
  mount -t sysfs -o ro sysfs /sys || mount -t sysfs sysfs /sys
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mount --bind "$dir/lib" /var/lib
  mount --bind "$dir/log" /var/log
  # The kubelet insists on these host-wide values: show it copies.
  for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp -p /run)
    echo "${pair#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${pair%=*}"
  done
  mount --make-rshared /
  containerd --config "$dir/containerd.toml" >>"$dir/containerd.log" 2>&1 &
  until ctr version >/dev/null 2>&1; do sleep 0.2; done
  if [ ! -e "$dir/imported" ]; then
    ctr -n k8s.io images import "$LAB/images.tar"
    touch "$dir/imported"
  fi
  while :; do
    kubelet --config "$dir/kubelet.yaml" --kubeconfig "$LAB/node$1.conf" --node-ip "$NET.1$1" \
      --container-runtime-endpoint unix:///run/containerd/containerd.sock &
    read -r <"$dir/restart"
    kill $!
    wait $! || true
  done
}

case $1 in
  serve) serve ;;
  # The two inner steps refuse to run anywhere but as the first child of a new PID namespace.
  control-plane) [ $PPID = 1 ] && [ $$ = 2 ] && control_plane ;;
  boot) [ $PPID = 1 ] && [ $$ = 2 ] && boot "$3" ;;
esac
