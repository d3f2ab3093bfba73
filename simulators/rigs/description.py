"""The rig file that leads to a simulated rig's devices, and to its bench on a port."""

from ...protocols.rig import CameraSpec, DeviceSpec, FilterSpec, LampSpec, Rig, SerialSpec
from ..cameras.camera_model import GAIN_SETTLE_S
from ..optics.render import WHITE_REFLECTANCE
from ..sample_changer import DRIVER
from .base import RigModel


def describe(rig: RigModel) -> Rig:
    baud = rig.config.baud
    return Rig(
        name=f"simulated {rig.config.name}",
        cameras={name: _describe_camera(rig, name) for name in rig.cameras},
        filters={
            each.name: FilterSpec(
                driver=each.driver,
                port=rig.ports[each.name].url,
                baud=baud,
                settle_ms=each.settle_ms * rig.time_scale,
            )
            for each in rig.filters.values()
        },
        controllers={name: SerialSpec(**spec) for name, spec in rig.controller_specs.items()},
        lamps={
            name: LampSpec(controller=lamp.controller, shutter=lamp.shutter, **lamp.spec)
            for name, lamp in rig.lamps.items()
        },
        wheels={
            name: spec.replace(settle_ms=1000 * spec.settle_s * rig.time_scale) if spec.settle_s else spec
            for name, spec in rig.wheel_specs.items()
        },
        stages={
            name: spec.replace(settle_ms=spec.settle_ms * rig.time_scale)
            for name, spec in rig.stage_specs.items()
        },
        holder=DeviceSpec(driver=DRIVER, options={"port": rig.port}),
        white_reflectance=WHITE_REFLECTANCE,
        plan=rig.plan,
        **rig.kept,
    )


def _describe_camera(rig: RigModel, name: str) -> CameraSpec:
    config, model = rig.config, rig.cameras[name]
    sensor = model.sensor
    return CameraSpec(
        python_device="bandloom.simulators.cameras.camera:BenchCamera",
        options={"port": rig.port, "camera": name},
        family=model.family,
        bayer=sensor.chip.bayer,
        bit_depth=sensor.bit_depth,
        saturation=sensor.saturation if sensor.saturation < 2**sensor.bit_depth - 1 else None,
        readout_ms=config.readout_ms * rig.time_scale,
        overlap_margin_ms=config.snap_latency_ms * rig.time_scale if model.early_snap else 0.0,
        em_settle_s=GAIN_SETTLE_S * rig.time_scale if model.family == "andor" else None,
        discard_after_change=config.stale_frames,
        **rig.camera_specs[name],
    )
