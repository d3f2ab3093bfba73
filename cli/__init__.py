"""The `bandloom` command."""
