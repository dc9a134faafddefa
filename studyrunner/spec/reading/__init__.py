"""From YAML files to a `Study`."""
