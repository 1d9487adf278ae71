# See docs/providers/kce.md.
cloudProvider: kce
flags:
  nodes: ["1:10:GROUP_ID"]
env:
  REGION_ID: cn-beijing-6
secretEnv:
  ACCESS_KEY_ID: {name: cloud-config, key: access-key-id}
  ACCESS_KEY_SECRET: {name: cloud-config, key: access-key-secret}
