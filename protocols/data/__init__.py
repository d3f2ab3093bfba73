"""What describes images, frames and results."""
