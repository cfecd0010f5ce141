#!/usr/bin/env bash
# A Kubernetes cluster of one node: node.sh FOLDER PROGRAMS PAUSE_IMAGE
#
# It must be the first process of new network, mount, PID, UTS and IPC namespaces. The network has
# no way out, and killing this process ends all the others. cluster.py starts it so.
set -euo pipefail
((BASHPID == 1))
folder=$1 programs=$2 pause=$3 node=10.244.0.1
export PATH=$programs/bin:$PATH
cd "$folder"

# Keep the machine's own files, and its Docker engine's sockets, out of reach.
for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$path"; done
mount --make-rshared /
# The kubelet would change these settings for the whole machine, so show it the values it wants.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" > "$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

hostname node
ip link set lo up
ip link add pods type bridge
ip address add $node/24 dev pods
ip link set pods up
ip route add 10.96.0.0/24 dev pods
echo 1 > /proc/sys/net/ipv4/ip_forward

token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" > tokens.csv
openssl genrsa -out accounts.key 2048 2> /dev/null
mkdir cni
cat > cni/pods.conflist << END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods",
 "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat > kubeconfig << END
{apiVersion: v1, kind: Config, current-context: test,
 clusters: [{name: test, cluster: {server: "https://$node:6443", insecure-skip-tls-verify: true}}],
 users: [{name: test, user: {token: "$token"}}],
 contexts: [{name: test, context: {cluster: test, user: test}}]}
END
cat > containerd.toml << END
version = 2
root = "$folder/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause"
restrict_oom_score_adj = true
cni = {bin_dir = "$programs/lib/cni", conf_dir = "$folder/cni"}
END
cat > kubelet.yaml << END
# Without this line the kubelet would take the file for JSON.
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}},
 authorization: {mode: AlwaysAllow},
 cgroupsPerQOS: false, enforceNodeAllocatable: [], failCgroupV1: false, failSwapOn: false,
 oomScoreAdj: 0, protectKernelDefaults: true, makeIPTablesUtilChains: false,
 evictionHard: {memory.available: 10Mi}, imageGCHighThresholdPercent: 100,
 clusterDNS: [$node], clusterDomain: cluster.local, resolvConf: "",
 volumePluginDir: "$folder/volume-plugins"}
END
cat > Corefile << END
cluster.local {
    bind $node
    kubernetes cluster.local {
        kubeconfig $folder/kubeconfig test
    }
}
END

start() { "$@" > "$1.log" 2>&1 & }
start containerd --config containerd.toml
start etcd --data-dir /run/etcd
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node \
    --cert-dir certificates --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer test \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --kubelet-preferred-address-types InternalIP
until kubectl --kubeconfig kubeconfig get --raw /readyz > /dev/null 2>&1; do sleep 1; done
start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false \
    --flex-volume-plugin-dir volume-plugins
start kube-scheduler --kubeconfig kubeconfig --leader-elect=false
start kubelet --kubeconfig kubeconfig --config kubelet.yaml --root-dir "$folder/kubelet" \
    --node-ip $node
start kube-proxy --kubeconfig kubeconfig --proxy-mode nftables --masquerade-all --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0
start coredns -conf Corefile
wait
