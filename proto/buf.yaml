version: v2
modules:
  # That folder has gRPC's own names.
  - path: .
    excludes: [grpc]
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore_only:
    # The service's public name is polaris.v1.Accelerator, with no suffix.
    SERVICE_SUFFIX:
      - polaris/v1/accelerator.proto
    # People type size rules by hand, and write `direction: IN`.
    ENUM_VALUE_PREFIX:
      - polaris/v1/size_rules.proto
