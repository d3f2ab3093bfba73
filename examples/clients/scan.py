"""Drives a running daemon from another program: `python scan.py [BANDS]`."""

import json
import sys

from bandloom.client import Client

bands = sys.argv[1] if len(sys.argv) > 1 else "500:600:50"

with Client() as client:
    client.wait_until_ready()
    if problems := client.dry_run(bands=bands).problems:
        sys.exit(" ".join(problems))

    job = client.start_scan(bands=bands, subject="from Python")
    # Each frame comes once and in order, while the scan runs.
    means = {frame.header.wavelength_nm: float(frame.pixels.mean()) for frame in client.frames(job)}
    job = client.wait(job)
    if job.state != "complete" or job.error:
        sys.exit(job.error or f"The scan was {job.state}.")

    reflectance = client.spectrum(job, x=10, y=10).values
    print(json.dumps({"scan": job.path, "mean_counts": means, "reflectance": reflectance}))
