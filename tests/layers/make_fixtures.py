"""Writes what test_layer_values.c compares with: PyTorch's outputs, gradients and statistics.

    python tests/layers/make_fixtures.py

Each case adds sum(probe * layer(x)) to one loss, so the probe's gradient is the layer's output.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

ROWS = 3
start: dict[str, Tensor] = {}
expected: dict[str, Tensor] = {}


def draw(*shape: int) -> Tensor:
    return torch.randn(shape).round(decimals=2)


def weights_of(layer: nn.Module) -> list[tuple[str, Tensor, Any]]:
    """Each of Kiln's names, with the parameter and the rows of it that it stands for."""
    own = dict(layer.named_parameters())
    if not isinstance(layer, nn.MultiheadAttention):
        return [(name, tensor, ...) for name, tensor in own.items()]
    found: list[tuple[str, Tensor, Any]] = [
        (f"output.{part}", own[f"out_proj.{part}"], ...) for part in ("weight", "bias")
    ]
    for i, name in enumerate(("query", "key", "value")):
        rows = slice(i * layer.embed_dim, (i + 1) * layer.embed_dim)
        found.append((f"{name}.bias", own["in_proj_bias"], rows))
        if "in_proj_weight" in own:
            found.append((f"{name}.weight", own["in_proj_weight"], rows))
        else:
            found.append((f"{name}.weight", own[f"{name[0]}_proj_weight"], ...))
    return found


def case(
    name: str,
    layer: Any,
    shape: tuple[int, ...],
    apply: Callable[[Any, Tensor], Tensor] = lambda layer, x: layer(x),
) -> None:
    for parameter in layer.parameters():
        parameter.data = draw(*parameter.shape)
    statistics = {key: kept for key, kept in layer.named_buffers() if key.startswith("running")}
    for key, kept in statistics.items():
        kept.copy_(draw(*kept.shape).abs() + 0.5)
        start[f"{name}.{key}"] = kept.clone()
    x = draw(ROWS, *shape).requires_grad_()
    y = apply(layer, x)
    probe = draw(*y.shape).requires_grad_()
    (probe * y).sum().backward()
    for key, tensor, rows in [*weights_of(layer), ("x", x, ...), ("probe", probe, ...)]:
        start[f"{name}.{key}"] = tensor[rows]
        expected[f"{name}.{key}"] = tensor.grad[rows]
    expected.update({f"{name}.{key}": kept for key, kept in statistics.items()})


def masked_conv(layer: Any, x: Tensor) -> Tensor:
    mask = (torch.arange(6).reshape(3, 2) < 3).double()
    return nn.functional.conv2d(x, layer.weight * mask, layer.bias, (2, 1), (1, 0), (1, 2))


def masked_norm(layer: Any, x: Tensor) -> Tensor:
    return nn.functional.pad(layer(x[:, :, :3]), (0, 1))


def causal_attention(layer: Any, x: Tensor) -> Tensor:
    return layer(x, x, x, attn_mask=torch.ones(3, 3).triu(1).bool())[0]


def cross_attention(layer: Any, x: Tensor) -> Tensor:
    hidden = torch.arange(3) > torch.arange(ROWS)[:, None]
    return layer(x[:, :2], x[:, :, :3], x[:, :, 2:], key_padding_mask=hidden)[0]


def write(file: str, tensors: dict[str, Tensor]) -> None:
    lines = [
        f'"{name}": {json.dumps(tensor.detach().round(decimals=10).tolist())}'.replace(" ", "")
        for name, tensor in sorted(tensors.items())
    ]
    (Path(__file__).parent / file).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    tokens = torch.tensor([[0, 3], [3, 3], [1, 0]])
    case("linear", nn.Linear(4, 3), (2, 4))
    case("embedding", nn.Embedding(5, 3), (2, 3), lambda layer, x: layer(tokens) * x)
    case("conv1d", nn.Conv1d(2, 3, 3, stride=2, padding=3, dilation=2), (2, 8))
    case("same", nn.Conv1d(1, 2, 4, padding="same", bias=False), (1, 5))
    causal = nn.Conv1d(2, 1, 2, dilation=3, padding=3)
    case("causal", causal, (2, 5), lambda layer, x: layer(x)[..., :5])
    case("conv2d", nn.Conv2d(2, 2, (3, 2)), (2, 4, 5), masked_conv)
    case("conv3d", nn.Conv3d(1, 2, 2, stride=2, padding=(1, 0, 0)), (1, 3, 2, 5))
    case("batch", nn.BatchNorm2d(2), (2, 2, 3))
    last = nn.BatchNorm1d(2, eps=0.01, momentum=0.3, affine=False)
    case("last", last, (3, 2), lambda layer, x: layer(x.mT).mT)
    case("twice", nn.BatchNorm1d(2), (2,), lambda layer, x: layer(layer(x).sin()))
    case("padded", nn.BatchNorm1d(2), (2, 4), masked_norm)
    case("frozen", nn.BatchNorm1d(2).eval(), (2,))
    case("layer", nn.LayerNorm((2, 3)), (2, 2, 3))
    case("self", nn.MultiheadAttention(4, 2, batch_first=True), (3, 4), causal_attention)
    cross = nn.MultiheadAttention(4, 2, kdim=3, vdim=2, batch_first=True)
    case("cross", cross, (3, 4), cross_attention)
    case("relu", nn.ReLU(), (4,))
    case("gelu", nn.GELU(), (4,))
    write("pytorch_start.json", start)
    write("pytorch_expected.json", expected)


if __name__ == "__main__":
    main()
