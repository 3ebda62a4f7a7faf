#!/bin/bash
# Trains with a server and a worker on each node. output_dir must be on a shared file system.
#
#   sbatch many-nodes.sbatch CONFIG [KEY=VALUE ...] [-- python train.py]
#
# Options given to sbatch override those below. SHOAL names the program if it is not on the PATH.
#SBATCH --job-name=shoal
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Five minutes before the time limit, SIGUSR1 makes it checkpoint and go back into the queue. With
# exec, Slurm's signals reach Shoal and not a shell.
exec "${SHOAL:-shoal}" train --requeue "$1" "cluster.servers=$SLURM_JOB_NUM_NODES" "${@:2}"
