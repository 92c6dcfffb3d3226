#!/bin/bash
# A Slurm cluster of two nodes, until standard input closes. This must be the first process of new
# PID, mount, network and UTS namespaces: nothing then listens outside them, and the kernel
# ends every daemon and job with it. It is also the first node, and writes to the current folder.
set -eu

mount -t tmpfs tmpfs /run
mkdir /run/state
printf '127.0.0.1 localhost\n192.0.2.9 gpu09\n192.0.2.10 gpu10\n' >hosts
mount --bind hosts /etc/hosts

# Any device files stand for GPUs.
echo 'Name=gpu Type=h100 File=/dev/null,/dev/zero' >gres.conf
cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=gpu09
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/%n
SlurmdPidFile=/run/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
# As on most clusters, a job has only the cores and the memory that it asks for.
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
# For a busy machine.
MessageTimeout=60
BatchStartTimeout=60
SlurmdParameters=config_overrides
NodeName=gpu[09-10] Sockets=1 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=16000 Gres=gpu:h100:2
PartitionName=all Nodes=ALL Default=YES
CONF
export SLURM_CONF=$PWD/slurm.conf

start_node() {
  hostname "gpu$1"
  ip link set lo up
  ip address add "192.0.2.$((10#$1))/24" dev eth0
  ip link set eth0 up
  slurmd -D -N "gpu$1" &
}
export -f start_node

ip netns add second
ip link add eth0 type veth peer name eth0 netns second
start_node 09
slurmctld -D &
nsenter --net=/run/netns/second unshare --uts bash -ec 'start_node 10'
touch ready
# Bash reaps the orphans that it adopts while it waits here.
read -r
