"""What a study's report adds for region methods: modalities side by side, contrasts, and each verdict."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from ...protocols.models.regions import FEATURES
from ..studies.metrics import StudyMetrics
from ..studies.results import Evaluation, MethodResult
from .fitting import Site
from .unit import RegionsTested

Row = dict[str, Any]
# Each is a feature, and has this value where a region is like the normal one.
CONTRASTS = {
    "simple": ("mean ratio", 1.0),
    "difference": ("mean difference", 0.0),
    "Weber": ("weber grey", 0.5),
    "Michelson": ("michelson grey", 0.0),
}


def region_tables(evaluation: Evaluation) -> dict[str, list[Row]]:
    results = [each for each in evaluation.results if each.unit == "region"]
    tables: dict[str, list[Row]] = {"modalities": [], "regions": []}
    for result in results:
        which = {"method": result.method, "held_out": "cohort" if result.cohort else "folds"}
        tables["modalities"] += [which | row for row in _modalities(result, evaluation.seed)]
        tables["regions"] += [which | row for row in _regions(result, evaluation)]
    tested = {subject: each for result in results for subject, each in _tested(result).items()}
    sites = [site for each in tested.values() for site, _ in each.sites]
    modalities = {name: kind for each in tested.values() for name, kind in each.images.items()}
    return tables | {"contrasts": contrast_table(sites, modalities, results[0].classes, results[0].positive)}


def contrast_table(
    sites: Sequence[Site],
    modalities: Mapping[str, str],
    classes: Mapping[int, str],
    positive: Collection[int],
) -> list[Row]:
    """Tabulates each contrast by image and class.

    A subject's sites are averaged first, so that the ANOVAs count it once in each group.

    `modalities` gives that of each image. White light is compared with by the size of the contrast.
    """
    white = next((name for name, kind in modalities.items() if kind == "white light"), None)
    rows = []
    for contrast, (feature, neutral) in CONTRASTS.items():
        for image, modality in modalities.items():
            groups = {name: _by_subject(sites, image, feature, [value]) for value, name in classes.items()}
            row: Row = {"contrast": contrast, "image": image}
            row |= {
                f"mean {name}": np.mean(list(own.values())) if own else None for name, own in groups.items()
            }
            row["p_classes"] = _anova([list(own.values()) for own in groups.values()])
            row |= {"above_white_light": None, "p_white_light": None}
            own, base = (_by_subject(sites, name, feature, positive) for name in (image, white or image))
            sizes = np.abs(np.array([(own[s], base[s]) for s in own if s in base]) - neutral).T
            # A difference of fluorescence is in other units than one of reflectance.
            alike = (contrast, modality) != ("difference", "autofluorescence")
            if white not in (None, image) and alike and sizes.size:
                row["above_white_light"] = (sizes[0] > sizes[1]).mean()
                row["p_white_light"] = _anova(sizes.tolist())
            rows.append(row)
    return rows


def _by_subject(sites: Sequence[Site], image: str, feature: str, values: Collection[int]) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    for site in sites:
        features = site.images.get(image, "")
        if site.value in values and not isinstance(features, str):
            found.setdefault(site.subject, []).append(features[FEATURES.index(feature)])
    return {subject: float(np.mean(own)) for subject, own in found.items()}


def _anova(groups: Sequence[Sequence[float]]) -> float | None:
    groups = [each for each in groups if each]
    if len(groups) < 2 or not any(map(np.ptp, groups)):
        return None
    result: Any = stats.f_oneway(*groups)
    return float(result.pvalue)


def _tested(result: MethodResult) -> dict[str, RegionsTested]:
    return {subject: each for subject, each in result.tested.items() if isinstance(each, RegionsTested)}


def _modalities(result: MethodResult, seed: int) -> Iterator[Row]:
    tested, positive = _tested(result).values(), np.isin(list(result.classes), result.positive)
    for modality in dict.fromkeys(name for each in tested for name in each.modalities):
        own = [each.modalities[modality] for each in tested if modality in each.modalities]
        metrics = StudyMetrics([counts for counts, _ in own], positive, seed)
        image, feature = Counter(pair for _, features in own for pair in features).most_common(1)[0][0]
        yield {
            "modality": modality,
            "subjects": len(own),
            "features": np.mean([len(features) for _, features in own]),
            "most_chosen": f"{feature} of {image}",
            **dict(zip(("auc", "auc_low", "auc_high"), metrics.estimate("auc"), strict=True)),
            **{
                n: metrics.estimate(n).value
                for n in ("sensitivity", "specificity", "accuracy", "unclassified")
            },
            "q_sensitivity": metrics.q_point.sensitivity,
            "q_specificity": metrics.q_point.specificity,
        }


def _regions(result: MethodResult, evaluation: Evaluation) -> Iterator[Row]:
    for subject, tested in _tested(result).items():
        for number, (site, verdict) in enumerate(tested.sites, 1):
            yield {
                "subject": evaluation.shown(subject),
                "region": number if evaluation.anonymous else site.name,
                "truth": result.classes[site.value],
                "called": verdict.class_name,
                **{
                    f"probability {name}": verdict.probabilities.get(name) for name in result.classes.values()
                },
                "reason": verdict.reason,
            }
