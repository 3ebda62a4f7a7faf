#!/bin/bash
# Draws the speed-up of the convnet, MobileNetV2 and ResNet-101 V2 from one GPU to two nodes, each
# with a fixed batch a GPU. Submit it from the root of a checkout.
#
#   sbatch tools/deploy/slurm/study.sbatch [KEY=VALUE ...] [FLAGS OF shoal bench]
#
# Options given to sbatch override those below. SHOAL names the program if it is not on the PATH,
# STUDY the folder of the configs, and SCALE the sweep, such as --sweep=cluster.workers=1,2 on CPUs.
#SBATCH --job-name=shoal-study
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=02:00:00

exec "${SHOAL:-shoal}" bench "${STUDY:-configs/study}"/{convnet,mobilenet_v2,resnet101_v2}.yaml \
  "cluster.servers=$SLURM_JOB_NUM_NODES" "${SCALE:---gpus=1,2,4,8}" --scaling=weak --synthetic "$@"
