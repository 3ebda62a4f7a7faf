#!/bin/bash
# Adds workers that may be preempted or cancelled at any time to a job that other nodes can reach.
#
#   sbatch workers.sbatch RUN_DIR [WORKER FLAGS ...] [-- python train.py]
#
# Options given to sbatch override those below. SHOAL names the program if it is not on the PATH.
#SBATCH --job-name=shoal-workers
#SBATCH --array=1-8
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Each waits up to half an hour for the job to start, or to come back after a requeue.
exec "${SHOAL:-shoal}" worker --follow --wait 1800 --join "$@"
