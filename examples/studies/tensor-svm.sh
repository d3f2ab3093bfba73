#!/bin/sh
# Tumours in mice: reflectance through an LCTF, labels from GFP, and a tensor SVM. Run it in an empty folder.
set -eu
. "$(dirname "$0")/bench.sh"
start_bench lctf "${SIZE:-348x260}"

cat > plan.toml <<PLAN
[[acquisitions]]
name = "reflectance"
bands = "${BANDS:-450:900:2}"

[[acquisitions]]
name = "gfp"
mode = "fluorescence"
lamp = "xenon"
wheels = { excitation = "455", emission = "490lp" }
bands = "500:620:10"
PLAN
bandloom reference dark plan.toml
bandloom reference white plan.toml

echo subject,scan,labels > mice.csv
for n in $(seq "${SUBJECTS:-6}"); do
    bandloom scan plan.toml --phantom "$n" --subject "mouse-$n" --out "mouse-$n.zarr"
    bandloom truth "mouse-$n.zarr" --out "mouse-$n.tif"
    echo "mouse-$n,mouse-$n.zarr,mouse-$n.tif" >> mice.csv
done

# The paper's baselines: METHODS=tensor-svm,spectrum-svm,spectrum-knn,pca-knn
bandloom evaluate mice.csv --positive tumour --method "${METHODS:-tensor-svm}" --out tensor-report
bandloom train mice.csv --method tensor-svm --out tensor.model
bandloom scan --phantom 100 --subject new --model tensor.model --out new.zarr --map new-map.tif --truth new-truth.tif
bandloom convert new.zarr new.hdr --reflectance
