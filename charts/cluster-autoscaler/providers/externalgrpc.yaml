# See docs/providers/externalgrpc.md. The Secret holds the client's tls.crt, tls.key and ca.crt.
cloudProvider: externalgrpc
cloudConfig:
  content:
    address: cloud-provider.kube-system.svc:8086
    cert: /etc/grpc-client/tls.crt
    key: /etc/grpc-client/tls.key
    cacert: /etc/grpc-client/ca.crt
secretMounts:
  /etc/grpc-client: cluster-autoscaler-grpc-client
