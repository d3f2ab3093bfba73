#!/bin/sh
# Tumour margins in surgery: spectral features, mRMR and k-NN. Run it where tensor-svm.sh has left its mice.
set -eu

bandloom evaluate mice.csv --positive tumour --method mrmr-knn --out mrmr-report
bandloom train mice.csv --method mrmr-knn --plots features.png --out mrmr.model
# With --sim, a scan brings its own daemon and references.
bandloom scan --sim lctf --size "${SIZE:-348x260}" --time-scale 0 --phantom 101 \
    --model mrmr.model --out surgery.zarr --map surgery-map.tif --truth surgery-truth.tif
bandloom convert surgery-map.tif margin.geojson
