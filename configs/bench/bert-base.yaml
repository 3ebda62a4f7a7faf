# BERT-base with random weights, for `shoal bench --synthetic`, which makes up the vocabulary and the
# rows. Batch size at lengths 128 and 512:
#
#   shoal bench bench/bert-base --synthetic --sweep train.global_batch_size=8,16,32,64,128 --sweep data.max_length=128,512
#
# Strong and weak scaling over GPUs:
#
#   shoal bench bench/bert-base --synthetic --gpus 1,2,4,8 --scaling strong train.global_batch_size=256
#   shoal bench bench/bert-base --synthetic --gpus 1,2,4,8 --scaling weak --scale-lr
task: classification
model:
  type: bert
data:
  max_length: 128
train:
  global_batch_size: 32
optimizer:
  lr: 2.0e-5
