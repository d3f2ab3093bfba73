"""The plan that a model, or a list of bands, asks for."""

from collections.abc import Sequence

from ..errors import InputError
from ..plan import Acquisition, Plan
from .model import ModelHeader, PixelHeader


def own_plan(header: ModelHeader | None, default: Plan | None) -> Plan | None:
    """The model's bands on its training scans' light path or, if that is unknown, on the rig's `default`."""
    if not isinstance(header, PixelHeader):
        return default
    if header.plan or not (header.wavelengths_nm and header.mode):
        return header.plan or default
    if default is None:
        alone = {"name": header.mode, "mode": header.mode, "bands": header.wavelengths_nm}
        return Plan.parse({"acquisitions": [alone]}, "the model")
    alike = [each for each in default.acquisitions if each.bands and each.mode == header.mode]
    if default.join or not alike:
        return default
    return Plan(acquisitions=(alike[0].replace(bands=header.wavelengths_nm),))


def with_bands(plan: Plan | None, bands: Sequence[float]) -> Plan:
    """The plan's first acquisition with these bands. A join gives each band to the camera that is nearer."""
    parts = [each for each in plan.acquisitions if each.name in (plan.join or ())] if plan else []
    chosen = plan.acquisitions[0].model_dump() if plan else {}
    if plan and parts:
        first, second = (each.bands or () for each in parts)
        beyond = [nm for nm in bands if _distance(nm, second) < _distance(nm, first)]
        if len(beyond) == len(bands):
            chosen = parts[1].model_dump()
        elif beyond:
            shared = {*first} & {*second}
            split = sorted({*bands} - {*beyond} | shared), [*sorted(shared), *sorted(beyond)]
            joined = [each.replace(bands=own) for each, own in zip(parts, split, strict=True)]
            return plan.replace(acquisitions=joined)
    return Plan.parse({"acquisitions": [{**chosen, "bands": bands}]}, "bands")


def bare_bands(plan: Plan) -> tuple[float, ...] | None:
    """The bands of a plan that says nothing else, as `select-bands` writes."""
    bands = plan.acquisitions[0].bands
    return bands if plan.acquisitions == (Acquisition(bands=bands),) else None


def _distance(nm: float, bands: Sequence[float]) -> float:
    return max(min(bands) - nm, nm - max(bands), 0)


def narrowed(plan: Plan, wavelengths_nm: tuple[float, ...] | None) -> Plan:
    """A training scan's plan with only these bands, and those that its join rests on."""
    first, last = plan.acquisitions[0], plan.acquisitions[-1]
    if not (wavelengths_nm and first.bands and last.bands):
        return plan
    if not plan.join:
        return plan.replace(acquisitions=(first.replace(bands=wavelengths_nm),))
    kept = {*wavelengths_nm} | ({*first.bands} & {*last.bands})
    parts = [each.replace(bands=[nm for nm in each.bands or () if nm in kept]) for each in (first, last)]
    return plan.replace(acquisitions=parts)


def made_adaptive(plan: Plan, header: ModelHeader | None) -> Plan:
    """Makes a plan adaptive: its last acquisition takes the model's bands, the most telling first."""
    if not (isinstance(header, PixelHeader) and header.stopping and header.wavelengths_nm):
        raise InputError(
            "An adaptive plan needs a model that knows when to stop, from `bandloom train --adaptive`."
        )
    *earlier, last = plan.acquisitions
    if last.bands and not set(header.wavelengths_nm) <= set(last.bands):
        raise InputError(
            f"'{last.name}' lacks some of the model's bands, which an adaptive plan takes: give no bands."
        )
    return plan.replace(acquisitions=(*earlier, last.replace(bands=header.wavelengths_nm, adaptive=True)))
