# An autoscaling cluster on AWS with spot GPU workers and S3 storage. It is checked against Ray's
# schema, and has not been run. Fill in the lines marked EDIT, then, from the top of the checkout:
# ray up cluster/aws.yaml
cluster_name: raysbr
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1  # EDIT
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the driver, and no trial
    node_config:
      InstanceType: m6i.xlarge
      # EDIT: Ubuntu with NVIDIA's driver 580 or later, Python 3.11 or later and its venv module
      ImageId: IMAGE_ID
      # EDIT: one whose role has AmazonEC2FullAccess and cluster/aws-head-policy.json. Ray's own
      # role for the head lacks iam:PassRole, without which it can start no worker.
      IamInstanceProfile: {Name: HEAD_PROFILE}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 100}}]
  # Spot capacity comes and goes by type, so the autoscaler has several to try.
  spot_g5: &spot
    min_workers: 0  # a sweep asks for room for one trial, or for as many as its --parallel
    max_workers: 8
    resources: {}
    node_config: &machine
      InstanceType: g5.xlarge
      ImageId: IMAGE_ID  # EDIT
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 100}}]
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: WORKER_PROFILE}  # EDIT: its role may read and write the bucket
  spot_g6: {<<: *spot, node_config: {<<: *machine, InstanceType: g6.xlarge}}
  spot_g5_wide: {<<: *spot, node_config: {<<: *machine, InstanceType: g5.2xlarge}}
  spot_g6_wide: {<<: *spot, node_config: {<<: *machine, InstanceType: g6.2xlarge}}

setup_commands:
  - bash ~/raysbr/cluster/install.sh s3://BUCKET/raysbr  # EDIT
head_setup_commands: []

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
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - bash ~/raysbr/cluster/start_mlflow.sh

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
