# Fine-tunes BERT-base on the Stanford Question Answering Dataset 2.0 (Rajpurkar, Jia and Liang
# 2018), where some questions have no answer.
#
#   shoal fetch squad2
output_dir: runs/squad2
task: question_answering
model:
  pretrained: google-bert/bert-base-uncased
data:
  train: data/squad2/train-v2.0.json
  eval: data/squad2/dev-v2.0.json
  max_length: 384
  doc_stride: 128
  allow_no_answer: true
train:
  global_batch_size: 12
  epochs: 2
optimizer:
  lr: 3.0e-5
