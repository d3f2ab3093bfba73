"""What the screen knows and does, apart from its layout. It outlives every reload of the page."""
