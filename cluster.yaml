# A Ray cluster on machines that you reach by SSH. Fill in the lines marked EDIT, then, from this
# folder: ray up cluster.yaml. See docs/cluster.md.
cluster_name: raysbr

provider:
  type: local
  head_ip: HEAD_ADDRESS  # EDIT
  worker_ips: [WORKER_ADDRESS]  # EDIT

auth:
  ssh_user: SSH_USER  # EDIT
  # Ray copies this key to the head, where it outlives the cluster. Make one for this purpose.
  ssh_private_key: SSH_KEY_FILE  # EDIT

setup_commands:
  # EDIT: a folder that every machine mounts at this path. Options after it go to pip.
  - bash ~/raysbr/cluster/install.sh SHARED_FOLDER

file_mounts:
  ~/raysbr/raysbr: raysbr
  ~/raysbr/search_spaces: search_spaces
  ~/raysbr/cluster: cluster
  ~/raysbr/pyproject.toml: pyproject.toml
  ~/raysbr/constraints.txt: constraints.txt
  ~/raysbr/README.md: README.md
rsync_exclude: ["**/__pycache__"]

# A large cluster needs more open files than most shells allow.
head_start_ray_commands:
  - ray stop
  # The default autoscaler never starts the workers of a local provider.
  - >-
    ulimit -n 65536;
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - bash ~/raysbr/cluster/start_mlflow.sh

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
