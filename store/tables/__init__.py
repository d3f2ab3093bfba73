"""Tables as people save them, and studies."""
