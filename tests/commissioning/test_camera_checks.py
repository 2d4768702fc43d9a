import numpy as np

from firewatchd.commissioning.demo.synthetic_scenes import create_store_scene, create_yard_scene
from firewatchd.commissioning.doctor.camera_checks import check_cameras
from firewatchd.config.camera import CameraConfig
from firewatchd.config.node import NodeConfig
from firewatchd.core.frame import resize_image
from firewatchd.inference.model_registry import ModelRegistry
from tests.support.video import encode_images


def test_doctor_names_a_frozen_or_foreign_stream_of_a_pair(tmp_path):
    def write_scene(name, image, noise_level):
        noise = np.random.default_rng(0).normal(0, noise_level, (7, 180, 320, 1))
        variants = (resize_image(image, (320, 180)) + noise).clip(0, 255).astype(np.uint8)
        images = (variants[index % 7] for index in range(100))
        return str(encode_images(tmp_path / f"{name}.mp4", images))

    store_image = create_store_scene(None)(0)
    store, frozen = write_scene("store", store_image, 4), write_scene("frozen", store_image, 0)
    cameras = {
        "good": {"url": store, "substream": write_scene("copy", store_image, 3)},
        "frozen": {"url": frozen, "substream": store},
        "foreign": {"url": store, "substream": write_scene("yard", create_yard_scene()(0), 4)},
    }
    config = NodeConfig.model_construct(
        cameras={name: CameraConfig(**keys) for name, keys in cameras.items()}
    )
    good, frozen, foreign = (check.problems for check, _ in check_cameras(config, ModelRegistry()))
    assert good == []
    assert len(frozen) == 1 and "main stream: the image has stopped changing" in frozen[0]
    assert len(foreign) == 1 and "different view" in foreign[0]
