#!/bin/bash
# Draws the speed-up of the convnet, MobileNetV2 and ResNet-101 V2 from one GPU to two nodes, each
# with a fixed batch a GPU.
#
#   sbatch study.sbatch [KEY=VALUE ...] [FLAGS OF shoal bench]
#
# Options given to sbatch override those below. SHOAL names the program if it is not on the PATH,
# STUDY the folder of the configs, and SCALE the sweep, such as --sweep=cluster.workers=1,2 on CPUs.
#SBATCH --job-name=shoal-study
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=02:00:00

configs=("${STUDY:-configs/study}"/{convnet,mobilenet_v2,resnet101_v2}.yaml)
# Outside a checkout, the shipped ones.
[[ -n ${STUDY:-} || -d configs/study ]] || configs=(study/{convnet,mobilenet_v2,resnet101_v2})

exec "${SHOAL:-shoal}" bench "${configs[@]}" \
  "cluster.servers=$SLURM_JOB_NUM_NODES" "${SCALE:---gpus=1,2,4,8}" --scaling=weak --synthetic "$@"
