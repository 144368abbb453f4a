#!/usr/bin/env bash
# Validates, compiles, trains and evaluates. After pre-emption, or at its time limit, it carries on from its checkpoint.
#
#   ./dev run sbatch examples/slurm/train.sbatch examples/slurm/params.yaml [FLAGS OF waferloom...]
#
# WAFERLOOM names the command, which may be an Apptainer image. docs/clusters.md has the rest.
#
#SBATCH --job-name=waferloom
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=1
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Before the time limit, so many seconds are left to finish a step and save it.
#SBATCH --signal=TERM@120
set -euo pipefail

(($# > 0)) || {
  echo "usage: sbatch train.sbatch PARAMS.yaml [FLAGS...]" >&2
  exit 2
}
waferloom=${WAFERLOOM:-waferloom}
# A shared file system may be slow to start a program on many nodes at once.
export WAFERLOOM_ARRIVAL_SECONDS=${WAFERLOOM_ARRIVAL_SECONDS:-300}

on_all_tasks() {
  local status=0 stopped_by_sigterm=143
  # Slurm 22.05 does not pass the job's cores for each task on to srun.
  srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$waferloom" "$@" || status=$?
  if ((status == stopped_by_sigterm)); then
    echo "==> Stopped; back into the queue"
    scontrol requeue "$SLURM_JOB_ID"
  fi
  return "$status"
}

echo "==> Validating (restarts so far: ${SLURM_RESTART_COUNT:-0})"
"$waferloom" fit "$@" --validate_only
echo "==> Compiling"
"$waferloom" fit "$@" --compile_only
echo "==> Training"
on_all_tasks fit "$@" --skip_finished
echo "==> Evaluating"
on_all_tasks validate "$@"
