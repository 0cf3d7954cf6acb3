kind: ray
address: null # a cluster's HOST:PORT, or auto; by default a new local Ray instance
memory_gb: null # reserved for each job
gpus: null # for each job; by default an even share of the cluster's
