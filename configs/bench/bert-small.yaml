# A BERT of 4 layers of width 256, which a CPU can sweep, for `shoal bench --synthetic`. Batch size at
# lengths 128 and 512:
#
#   shoal bench bench/bert-small --synthetic --sweep train.global_batch_size=4,8,16,32 --sweep data.max_length=128,512
#
# Strong and weak scaling over workers:
#
#   shoal bench bench/bert-small --synthetic --sweep cluster.workers=1,2,4 --scaling strong
#   shoal bench bench/bert-small --synthetic --sweep cluster.workers=1,2,4 --scaling weak --scale-lr
task: classification
model:
  type: bert
  config:
    num_hidden_layers: 4
    hidden_size: 256
    num_attention_heads: 4
    intermediate_size: 1024
data:
  max_length: 128
train:
  global_batch_size: 32
optimizer:
  lr: 1.0e-4
