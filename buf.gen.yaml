version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: gen
    strategy: all
    exclude_types: [kubeauth.admin.v1]
    opt:
      - importSuffix=.js
      - esModuleInterop=true
      - outputServices=none
      - outputJsonMethods=false
      - outputPartialMethods=false
      - exportCommonSymbols=false
      - unrecognizedEnum=false
      # A Map keeps a key such as __proto__ an ordinary key.
      - useMapType=true
      - annotateFilesWithVersion=false
  # connect-node, which serves the admin API, works from protobuf-es descriptors.
  - local: protoc-gen-es
    out: gen/es
    types: [kubeauth.admin.v1]
    include_imports: true
    opt: [target=ts, import_extension=js, elide_plugin_version=true]
