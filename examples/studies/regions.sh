#!/bin/sh
# Oral lesions: nine kinds of widefield image, and a verdict for each outlined region. Run it in an empty folder.
set -eu
. "$(dirname "$0")/bench.sh"
start_bench widefield "${SIZE:-348x260}"

# Each patient has a lesion and a normal region. The last three are a later cohort, which is only tested.
patients=${SUBJECTS:-24}
echo subject,scan,labels,cohort > patients.csv
for n in $(seq "$patients"); do
    bandloom scan --phantom "$n" --subject "patient-$n" --out "patient-$n.zarr" --truth "patient-$n.geojson"
    if [ "$n" -gt $((patients - 3)) ]; then cohort=validation; else cohort=training; fi
    echo "patient-$n,patient-$n.zarr,patient-$n.geojson,$cohort" >> patients.csv
done

bandloom evaluate patients.csv --positive dysplasia,carcinoma --folds 4 \
    --method "${METHODS:-roi-lda,roi-tree}" --out report
bandloom train patients.csv --method roi-lda --out oral.model
# The last patient is still under the lens, and was not trained on.
bandloom scan --model oral.model --regions "patient-$n.geojson" --out live.zarr --json > live.json
bandloom convert live.zarr white-light.png
