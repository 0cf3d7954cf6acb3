kind: slurm
partition: null
account: null
minutes: null # a Slurm job's time limit, by default 240; one that reaches it resumes in another
memory_gb: null # for each job; by default twice what --dry-run expects
gpus: null # for each job; by default 1 with device=cuda, else none
options: {} # further sbatch options, such as {qos: long}
setup: [] # shell lines that run first, such as module load
