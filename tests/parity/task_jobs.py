"""A job for each head but classification: its class and its settings."""

from tests.parity.answering_job import AnsweringJob
from tests.parity.pretraining_job import PretrainingJob
from tests.parity.table_jobs import MultiLabelJob, RegressionJob
from tests.parity.tagging_job import TaggingJob

JOBS = {
    "multi_label": (MultiLabelJob, {}),
    "regression": (RegressionJob, {}),
    "token_classification": (TaggingJob, {}),
    "question_answering": (AnsweringJob, {"version": "v2.0"}),
    "masked_lm": (PretrainingJob, {"next_sentence": False}),
    "next_sentence": (PretrainingJob, {"next_sentence": True}),
}
