# For --node-groups. With a provider, every field but `id` may be left out, and each one given overrides the provider's.
nodeGroups:
  - id: general
    min: 1
    max: 20
    price: 0.19 # per node and hour
    nodeSelector: {pool: general} # its present nodes, where no provider says so
    template: # may be left out while the group has a node
      allocatable: {cpu: 3900m, memory: 15Gi, pods: 110}
  - id: gpu
    max: 4
    price: 2.48
    nodeSelector: {pool: gpu}
    template:
      allocatable: {cpu: 7900m, memory: 60Gi, pods: 110, nvidia.com/gpu: 1}
      labels: {nvidia.com/gpu.product: L4}
      taints:
        - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
