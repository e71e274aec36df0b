#!/bin/bash
# Runs a command, as root, beside a two-node Slurm on loopback with two fake GPUs per node.
# usage: slurm-up.sh COMMAND...
set -euo pipefail

port=${SLURM_TEST_PORT:-18440}
host=$(hostname -s)
dir=$(mktemp -d)
chmod 755 "$dir"
export SLURM_CONF=$dir/slurm.conf
daemons=()

# The daemons bind to whatever the host's name resolves to.
if [[ $(getent ahostsv4 "$(hostname)") != 127.* ]]; then
  echo "the name $(hostname) does not resolve to loopback; add it to /etc/hosts as 127.0.1.1" >&2
  exit 1
fi

within_seconds() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

queue_is_empty() { [[ -z $(timeout 5 squeue --noheader) ]]; }
nodes_are_idle() { [[ $(timeout 5 sinfo --noheader --Node --format=%t | grep -cx idle) == 2 ]]; }

start() {
  local name=$1
  shift
  timeout 1800 "$@" >"$dir/$name.log" 2>&1 </dev/null &
  daemons+=($!)
}

stop() {
  timeout 10 scancel --me || true
  within_seconds 20 queue_is_empty || true
  kill "${daemons[@]}" || true
  wait
  rm -rf "$dir"
}

mkdir "$dir"/{state,n1,n2}
# Slurm sets CUDA_VISIBLE_DEVICES only for GPUs whose files are devices.
for gpu in 0 1 2 3; do ln -s /dev/null "$dir/gpu$gpu"; done
(umask 077 && head -c 128 /dev/urandom >"$dir/munge.key")

cat >"$dir/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$port
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$dir/munge.sock,cred_expire=10
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/%n
SlurmctldPidFile=$dir/controller.pid
SlurmdPidFile=$dir/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=10
GresTypes=gpu
NodeName=n1 NodeHostname=$host NodeAddr=127.0.0.1 Port=$((port + 1)) CPUs=8 Gres=gpu:2
NodeName=n2 NodeHostname=$host NodeAddr=127.0.0.1 Port=$((port + 2)) CPUs=8 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
cat >"$dir/gres.conf" <<CONF
NodeName=n1 Name=gpu File=$dir/gpu[0-1]
NodeName=n2 Name=gpu File=$dir/gpu[2-3]
CONF
# The v1 plugin stays idle, where v2 would want systemd.
printf 'CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n' >"$dir/cgroup.conf"

trap stop EXIT
start munge munged --foreground --force --key-file="$dir/munge.key" --socket="$dir/munge.sock" \
  --pid-file="$dir/munge.pid" --seed-file="$dir/munge.seed"
within_seconds 10 test -S "$dir/munge.sock"
start controller slurmctld -D -c -i
start n1 slurmd -D -N n1
start n2 slurmd -D -N n2
if ! within_seconds 60 nodes_are_idle; then
  tail "$dir"/*.log >&2
  exit 1
fi
"$@"
