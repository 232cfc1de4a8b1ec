"""Every message of the API under one name: `from backprop import v1 as pb`."""

# ruff: noqa: F403
from backprop.v1.column_pb2 import *
from backprop.v1.dataset_pb2 import *
from backprop.v1.evaluation_pb2 import *
from backprop.v1.event_pb2 import *
from backprop.v1.job_pb2 import *
from backprop.v1.learning_pb2 import *
from backprop.v1.lineage_pb2 import *
from backprop.v1.log_pb2 import *
from backprop.v1.model_pb2 import *
from backprop.v1.network_pb2 import *
from backprop.v1.prediction_pb2 import *
from backprop.v1.project_pb2 import *
from backprop.v1.prune_pb2 import *
from backprop.v1.sample_pb2 import *
from backprop.v1.signature_pb2 import *
from backprop.v1.training_pb2 import *
