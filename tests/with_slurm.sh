#!/usr/bin/env bash
# Runs a command with a private one-node Slurm cluster on loopback, and stops the cluster on exit.
set -euo pipefail
for program in munged slurmctld slurmd sbatch; do
  command -v $program >/dev/null ||
    { echo "$program not found: apt-get install slurmctld slurmd slurm-client munge" >&2; exit 2; }
done
[ "$(id -u)" = 0 ] || { echo "slurmd needs root" >&2; exit 2; }

state_directory=$(mktemp -d)
chmod 755 "$state_directory"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$state_directory"' EXIT
export SLURM_CONF=$state_directory/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=fluxid
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state_directory/munge.socket,cred_expire=5
StateSaveLocation=$state_directory
SlurmdSpoolDir=$state_directory/spool
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
MaxArraySize=4
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=2
PartitionName=main Nodes=localhost Default=YES State=UP PriorityTier=1
PartitionName=hidden Nodes=localhost Hidden=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=localhost State=UP PriorityTier=2
CONF

(umask 077 && head -c 1024 /dev/urandom >"$state_directory/munge.key")
munged --foreground --force --key-file="$state_directory/munge.key" --socket="$state_directory/munge.socket" \
  --pid-file="$state_directory/munge.pid" --seed-file="$state_directory/munge.seed" 2>"$state_directory/munge.log" &
sleep 1
slurmctld -D >"$state_directory/slurmctld.log" 2>&1 &
slurmd -D -N localhost >"$state_directory/slurmd.log" 2>&1 &
for _ in $(seq 60); do
  [ "$(sinfo --noheader --partition=main --format=%T 2>/dev/null)" = idle ] && ready=1 && break
  sleep 1
done
[ -n "${ready:-}" ] || { cat "$state_directory"/*.log >&2; exit 1; }
"$@"
