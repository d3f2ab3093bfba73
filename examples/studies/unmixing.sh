#!/bin/sh
# Sections of oral cancer: push-broom autofluorescence, unmixed by ICA. Run it in an empty folder.
set -eu
. "$(dirname "$0")/bench.sh"
start_bench pushbroom "${SIZE:-200x500}"  # pixels along the slit (and lines) x bands

bandloom reference blank
for n in 1 2; do
    bandloom scan --phantom "$n" --subject "section-$n" --out "section-$n.zarr" --truth "section-$n.tif"
done

bandloom unmix section-1.zarr --components 4 --region section-1.tif --positive tumour --out components
# Does the tumour's component look alike in all sections? ICA beside PCA.
bandloom unmix section-1.zarr section-2.zarr --components 4 \
    --region section-1.tif --region section-2.tif --positive tumour --out consistency --json > consistency.json
