"""Pictures and exports of a cube."""
