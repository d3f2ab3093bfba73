"""Long trials of what the daemon promises. The tests run each of them briefly."""
