#!/bin/bash
#SBATCH --nodes=3 --exclusive --gpus-per-node=4 --time=04:00:00
# sbatch examples/cluster/slurm.sh corpus.txt /shared/runs/mine [OPTIONS OF INDUCE]
# The environment that has treequorum must be active, and it and the run must be on a shared file system.
# The job's exit status is that of treequorum. RAY_PORT and CLUSTER_WAIT_TIMEOUT (seconds) are optional.
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Slurm runs this script on the job's first node, which becomes Ray's head.
export HEAD_NODE=$SLURMD_NODENAME
export RAY_PORT=${RAY_PORT:-6379}
export RAY_ADDRESS=$(hostname):$RAY_PORT

start_ray_node() {
    # Left to itself, Ray would use the whole machine and not the job's allocation.
    local options=(--block --num-cpus "$SLURM_CPUS_ON_NODE" --num-gpus "${SLURM_GPUS_ON_NODE:-0}")
    local memory_limit
    memory_limit=$(python -P -c 'from cluster.limits import get_memory_limit; print(get_memory_limit() or "")')
    options+=(--object-store-memory $((256 << 20)) ${memory_limit:+--memory "$memory_limit"})
    if [ "$SLURMD_NODENAME" = "$HEAD_NODE" ]; then
        exec ray start --head --port "$RAY_PORT" --include-dashboard false "${options[@]}"
    fi
    until ray health-check --address "$RAY_ADDRESS" &> /dev/null; do sleep 2; done
    exec ray start --address "$RAY_ADDRESS" "${options[@]}"
}
export -f start_ray_node

# Slurm kills this step when the script exits. `ray stop` would also kill the user's other Ray jobs.
srun --ntasks-per-node=1 --cpu-bind=none --kill-on-bad-exit=0 bash -c start_ray_node &

timeout "${CLUSTER_WAIT_TIMEOUT:-600}" bash -c '
    until ray health-check --address "$RAY_ADDRESS" &> /dev/null; do sleep 2; done
    python -P -c "
import os, time, ray
ray.init()
while sum(node[\"Alive\"] for node in ray.nodes()) < int(os.environ[\"SLURM_JOB_NUM_NODES\"]):
    time.sleep(2)
"' || { echo "error: Ray did not start on all $SLURM_JOB_NUM_NODES nodes in time" >&2; exit 1; }

treequorum induce "$1" --out "$2" --address "$RAY_ADDRESS" "${@:3}"
