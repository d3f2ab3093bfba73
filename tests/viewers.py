"""Opens OME-Zarr as napari does."""

import yaozarrs


def napari_layers(path):
    """By name, the image layers that napari-ome-zarr's reader gives for a store, which must be valid."""
    from napari.components import ViewerModel
    from napari_ome_zarr._reader import napari_get_reader

    yaozarrs.validate_zarr_store(path)
    viewer = ViewerModel()
    for levels, settings, kind in napari_get_reader(str(path))(str(path)):
        assert kind == "image"
        viewer.add_image(levels, **settings)
    return {layer.name: layer for layer in viewer.layers}
