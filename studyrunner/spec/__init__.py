"""YAML to a validated, frozen, typed study."""
