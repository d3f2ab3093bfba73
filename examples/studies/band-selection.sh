#!/bin/sh
# Skin lesions: two LCTFs and two cameras, joined, and the few bands that find a tumour. Run it in an empty folder.
set -eu
. "$(dirname "$0")/bench.sh"
start_bench dual-lctf "${SIZE:-348x260}"

echo subject,scan,labels > lesions.csv
for n in $(seq "${SUBJECTS:-12}"); do
    bandloom scan --bands "${BANDS:-450:990:10}" --phantom "$n" --out "lesion-$n.zarr" --truth "lesion-$n.tif"
    echo "patient-$n,lesion-$n.zarr,lesion-$n.tif" >> lesions.csv
done

bandloom region-spectra lesions.csv --acquisition joined --out spectra.csv
bandloom select-bands spectra.csv --label class --positive tumour --group subject --max-bands 3 \
    --plan short.toml --json > selection.json
bandloom scan short.toml --phantom 100 --out short.zarr
