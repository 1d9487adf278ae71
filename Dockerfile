# docker buildx build --platform linux/amd64,linux/arm64 --tag cluster-autoscaler:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN scripts/build-static /cluster-autoscaler

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /cluster-autoscaler /source/LICENSE /
# Published manifests run /cluster-autoscaler or ./cluster-autoscaler, under various uids.
WORKDIR /
ENV PATH=/
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/cluster-autoscaler"]
