#!/bin/bash
# Adds servers to a job that other nodes can reach. The job grows by a shard for each, and shrinks
# again when one is cancelled or comes to its time limit.
#
#   sbatch servers.sbatch RUN_DIR [SERVER FLAGS ...]
#
# Options given to sbatch override those below. SHOAL names the program if it is not on the PATH.
#SBATCH --job-name=shoal-servers
#SBATCH --array=1-2
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append

# Five minutes before the time limit, SIGUSR1 makes it hand its shard over. Each waits up to half an
# hour for the job to start, or to come back after a requeue.
exec "${SHOAL:-shoal}" server --add-shard --follow --wait 1800 --join "$@"
