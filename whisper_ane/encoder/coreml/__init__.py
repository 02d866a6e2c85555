"""The encoder on Core ML. coremltools is imported only inside child processes.

encoder.py -> supervisor.py (a queue, and a thread for each worker) -> loaded_worker.py (one
worker's packages) -> session.py (calls with time limits) -> worker.py (the child process).
"""

COMPUTE_UNITS = {"ane": "CPU_AND_NE", "gpu": "CPU_AND_GPU", "cpu": "CPU_ONLY", "all": "ALL"}
BOTH_ENGINES = "ane+gpu"  # a worker for each, where "all" lets Core ML split one window
