import numpy as np
import onnx
import pytest
import pywt
import torch
from torchvision.ops import deform_conv2d

from firewatchd.core.detections import FLAME, SMOKE, compute_iou
from firewatchd.inference.bundled_models import BUNDLED_DETECTORS, resolve_model_path
from firewatchd.inference.onnx_backend import OnnxBackend
from firewatchd.training.data.augmented_dataset import LabelKind
from firewatchd.training.detector_task import detect_batch
from firewatchd.training.loss import compute_detection_loss
from firewatchd.training.nets.semafire import HaarDownsample
from firewatchd.training.nets.yolo_mfd import DeformableConv, compute_dft
from firewatchd.training.weights import ModelConfig, load_weights


def test_haar_downsampling_matches_pywavelets():
    layer, image = HaarDownsample(1, 4).eval(), torch.rand(1, 1, 8, 8)
    layer.mix.data = torch.eye(4)[:, None]
    low, (rows, columns, diagonal) = pywt.dwt2(image[0, 0].numpy(), "haar")
    expected = np.maximum([low, columns, rows, diagonal], 0)
    assert np.allclose(layer(image)[0].detach(), expected, atol=1e-4)


def test_matrix_dft_matches_torch_fft():
    image = torch.rand(2, 3, 6, 10)
    spectrum = compute_dft(image, torch.zeros_like(image), -1)
    assert torch.allclose(torch.complex(*spectrum), torch.fft.fft2(image, norm="ortho"), atol=1e-4)
    assert torch.allclose(compute_dft(*spectrum, 1)[0], image, atol=1e-4)


def test_deformable_convolution_matches_torchvision():
    layer, features = DeformableConv(3, 5), torch.rand(2, 3, 6, 7)
    grid_offsets = layer.offsets.bias.detach().clone()
    torch.nn.init.normal_(layer.offsets.weight, std=0.3)
    layer.mix = layer.mix[0]
    offsets_yx = (
        (layer.offsets(features) - grid_offsets[:, None, None]).unflatten(1, (9, 2)).flip(2)
    )
    kernel = layer.mix.weight.reshape(5, 3, 3, 3)
    expected = deform_conv2d(features, offsets_yx.flatten(1, 2), kernel, padding=1)
    assert torch.allclose(layer(features), expected, atol=1e-4)


def test_unlabeled_hazard_has_no_gradient():
    prediction = ModelConfig("plain", None, 64).build_network()(
        torch.zeros(2, 64, 64, 3, dtype=torch.uint8)
    )
    labels = torch.zeros(2, 2, 6)
    labels[0, 0] = torch.tensor([0, 0, 64, 64, SMOKE, LabelKind.IGNORED])
    (gradient,) = torch.autograd.grad(compute_detection_loss(prediction, labels), prediction.logits)
    assert not gradient[0, :, SMOKE].any()
    assert gradient[0, :, FLAME].all() and gradient[1].all()


def create_batch():
    """Returns three noise images with an orange rectangle each, and their labels."""
    boxes = [[6, 8, 30, 40], [30, 20, 58, 50], [20, 36, 50, 60]]
    bgr = torch.randint(0, 256, (3, 64, 64, 3), dtype=torch.uint8)
    for image, (x1, y1, x2, y2) in zip(bgr, boxes, strict=True):
        image[y1:y2, x1:x2] = torch.tensor([30, 150, 240])
    return bgr, torch.tensor([[[*box, FLAME, LabelKind.POSITIVE]] for box in boxes]).float()


@pytest.mark.parametrize("model", BUNDLED_DETECTORS)
def test_loss_reaches_every_parameter_of_a_paper_architecture(model):
    net, (bgr, labels) = ModelConfig(model, "paper", 64).build_network(), create_batch()
    compute_detection_loss(net(bgr), labels).backward()
    for name, parameter in net.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


def test_detector_overfits_three_images():
    net, (bgr, labels) = ModelConfig("semafire", "paper", 64).build_network(), create_batch()
    optimizer = torch.optim.AdamW(net.parameters(), 0.002, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 80)
    for _ in range(80):
        optimizer.zero_grad()
        compute_detection_loss(net(bgr), labels).backward()
        optimizer.step()
        schedule.step()
    for detections, rows in zip(detect_batch(net, bgr, 0.05), labels.numpy(), strict=True):
        assert compute_iou(detections.xyxy[:1], rows[:, :4]) > 0.6


@pytest.mark.parametrize("model", [*BUNDLED_DETECTORS, "verifier", "confirmer"])
def test_bundled_graph_suits_tensorrt_and_has_no_source_paths(model):
    path = resolve_model_path(model, ".onnx")
    nodes = onnx.load(path).graph.node
    assert not {"DFT", "DeformConv"} & {node.op_type for node in nodes}
    assert [node.op_type for node in nodes if "pixels" in node.input] == ["Cast"]
    assert not any(node.metadata_props for node in nodes)


@pytest.mark.parametrize("model", BUNDLED_DETECTORS)
@pytest.mark.parametrize("shape", [(1, 192, 320, 3), (2, 96, 96, 3)])
def test_bundled_onnx_file_matches_its_weights(model, shape):
    bgr = torch.randint(0, 256, shape, dtype=torch.uint8)
    with torch.no_grad():
        expected = load_weights(model)[0](bgr)
    scores, xyxy, *_ = (
        OnnxBackend().open_session(resolve_model_path(model, ".onnx")).run_batch(bgr.numpy())
    )
    assert np.allclose(scores, expected.logits.sigmoid(), atol=0.01)
    assert np.allclose(xyxy, expected.xyxy, rtol=0.02, atol=2)
