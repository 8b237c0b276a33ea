"""What `dagster dev` and `dagster asset materialize -m corpus_assets.definitions` load. The process is ours to tune."""

from corpus_assets.assets.assembly import own_definitions
from corpus_assets.machine import tune_interpreter

tune_interpreter()
defs = own_definitions()
