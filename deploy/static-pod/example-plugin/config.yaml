rules: rules.yaml
