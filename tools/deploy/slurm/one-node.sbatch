#!/bin/bash
# Trains on the GPUs of one node, with one worker for a built-in model, or a script on each GPU.
#
#   sbatch one-node.sbatch CONFIG [KEY=VALUE ...] [-- python train.py]
#
# Options given to sbatch override those below. SHOAL names the program if it is not on the PATH.
#SBATCH --job-name=shoal
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Five minutes before the time limit, SIGUSR1 makes it checkpoint and go back into the queue. With
# exec, Slurm's signals reach Shoal and not a shell. It listens for workers.sbatch, with a key.
exec "${SHOAL:-shoal}" train --requeue --listen 0.0.0.0:0 "$1" cluster.workers= "${@:2}"
