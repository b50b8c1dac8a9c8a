#!/usr/bin/env bash
# Run a command beside a private one-node Slurm, which listens on loopback and ends with it:
#     scripts/with_slurm.sh bash
# It needs root, and Debian's slurmctld, slurmd, slurm-client and munge. Nothing outside its own
# temporary directory is configured. The node claims 4 CPUs, and one GPU that is only a name.
set -euo pipefail
PATH=$PATH:/usr/sbin
host=$(hostname -s)
# Slurm can be told to bind to the host's own name, but not to an address.
if [[ $(getent ahostsv4 "$(hostname)") != 127.* ]]; then
    echo "the name $(hostname) is not a loopback address, so Slurm would listen beyond it" >&2
    exit 77
fi
address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}')

state_directory=$(mktemp -d /tmp/simkit-slurm.XXXXXX)
export SLURM_CONF=$state_directory/slurm.conf
daemons=()
clean_up() {
    set +e
    if [[ -n ${ready:-} ]]; then
        scancel --user="$(id -un)"
        wait_until '[[ -z $(squeue --noheader) ]]'
    fi
    kill "${daemons[@]}"
    wait
    rm -rf "$state_directory"
}
wait_until() {
    for _ in {1..300}; do
        if eval "$1" 2>/dev/null; then return; fi
        sleep 0.2
    done
    tail -n 20 "$state_directory"/*.log >&2
    return 1
}
trap clean_up EXIT

chmod 755 "$state_directory"
mkdir "$state_directory/state" "$state_directory/spool"
read -r controller_port node_port < <(python3 -c '
import socket
servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(server.getsockname()[1] for server in servers))')
cat >"$SLURM_CONF" <<CONF
ClusterName=simkit
SlurmctldHost=$host($address)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A requeued job waits for its old credential to expire, by default for two minutes.
AuthInfo=socket=$state_directory/munge.socket,cred_expire=5
StateSaveLocation=$state_directory/state
SlurmdSpoolDir=$state_directory/spool
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=$host NodeAddr=$address CPUs=4 RealMemory=4096 Gres=gpu:1
PartitionName=local Nodes=$host Default=YES
CONF
echo "Name=gpu File=/dev/null" >"$state_directory/gres.conf"

mungekey --create --keyfile="$state_directory/munge.key"
munged --foreground --key-file="$state_directory/munge.key" --socket="$state_directory/munge.socket" \
    --pid-file="$state_directory/munged.pid" --seed-file="$state_directory/munged.seed" &>"$state_directory/munged.log" &
daemons+=($!)
wait_until '[[ -S $state_directory/munge.socket ]]'
for daemon in slurmctld slurmd; do
    "$daemon" -D &>"$state_directory/$daemon.log" &
    daemons+=($!)
done
wait_until '[[ $(sinfo --noheader --format=%t) == idle ]]'
ready=1
"$@"
