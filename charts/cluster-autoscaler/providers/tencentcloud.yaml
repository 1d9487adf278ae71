# See docs/providers/tencentcloud.md. Leave secretEnv out to use pod identity or the machine's role.
cloudProvider: tencentcloud
flags:
  nodes: ["1:10:asg-example1"]
env:
  REGION: ap-guangzhou
secretEnv:
  SECRET_ID: {name: tencentcloud-secret, key: tencentcloud_secret_id}
  SECRET_KEY: {name: tencentcloud-secret, key: tencentcloud_secret_key}
