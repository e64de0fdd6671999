# A head and GPU workers on machines that you reach by SSH. Fill in the addresses and the user,
# then run `ray up ray_cluster.yaml` from this directory. docs/cluster.md has the whole recipe.
cluster_name: treequorum

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESSES]

auth:
  ssh_user: SSH_USER
  ssh_private_key: ~/.ssh/id_ed25519  # Copied to the head, which starts the workers with it.

file_mounts:
  ~/treequorum/source: .
  ~/.ray/auth_token: ~/.ray/auth_token  # `ray get-auth-token --generate` makes it.
rsync_exclude: [.git, .venv, /runs]
rsync_filter: [.gitignore]

setup_commands:
  - test -d ~/treequorum/env || python3 -m venv ~/treequorum/env
  - cd ~/treequorum/source && ../env/bin/pip install --quiet --constraint constraints.txt '.[deepspeed]'
  - >-
    echo 'export PATH=~/treequorum/env/bin:$PATH RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0'
    > ~/treequorum/activate
  - grep -qs treequorum/activate ~/.bashrc || echo '. ~/treequorum/activate' >> ~/.bashrc

# Ray finds each machine's cores and GPUs by itself.
head_start_ray_commands:
  - . ~/treequorum/activate && ray stop
  # On a fixed list of machines, Ray 2.61's newer autoscaler loses track of the head and starts one worker too few.
  - >-
    . ~/treequorum/activate && RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - . ~/treequorum/activate && ray stop
  - . ~/treequorum/activate && ray start --address=$RAY_HEAD_IP:6379
