version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: gen
    strategy: all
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
