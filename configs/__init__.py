"""The shipped experiments, one YAML file each. Installed as `ordrec_cli.configs`."""
