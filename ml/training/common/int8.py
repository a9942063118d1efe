"""A linear layer with 8-bit activations and 7-bit weights, on oneDNN's CPU kernels."""

import numpy as np
import torch
from torch import Tensor, nn

# Without VNNI, x86 sums two products in 16 bits, which 8-bit weights would saturate.
MAX_WEIGHT = 63
# Leaves a level free at each end of a byte, so that rounding never wraps around.
ACTIVATION_RANGE = 253
# Adding this to a float32 rounds it to an integer in its low bits, which is faster than a cast.
ROUNDING_OFFSET = 1.5 * 2**23
# oneDNN compiles a kernel for each row count, and caches a limited number.
ROW_MULTIPLE = 4


class Int8Linear:
    """The concatenated outputs of `layers`. Activations are scaled by their range in each call."""

    def __init__(self, *layers: nn.Linear, uses_gelu: bool = False) -> None:
        weight = torch.cat([layer.weight.detach().float() for layer in layers])
        self.bias = torch.cat([layer.bias.detach().float() for layer in layers]).numpy()
        self.scales = weight.abs().amax(dim=1).clamp(min=1e-12) / MAX_WEIGHT
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        quantized_weight = (weight / self.scales[:, None]).round().to(torch.int8)
        self.weight = torch.ops.onednn.qlinear_prepack(quantized_weight, None)
        self.weight_sums = (quantized_weight.sum(dim=1) * self.scales).numpy()
        self.activation: tuple[str, list[float], str] = (
            ("gelu", [], "none") if uses_gelu else ("none", [], "")
        )

    def __call__(self, inputs: Tensor) -> Tensor:
        """Map float32 `inputs` (tokens, input_size) to float32 outputs (tokens, output_size)."""
        # Between matrix products, a NumPy call has a fraction of the overhead of a torch call.
        values, row_count = inputs.numpy(), len(inputs)
        low, high = min(float(values.min()), 0), max(float(values.max()), 1e-12)
        scale = (high - low) / ACTIVATION_RANGE
        zero_point = round(-low / scale) + 1
        shifted = values * (1 / scale)
        shifted += zero_point + ROUNDING_OFFSET
        quantized = np.empty((row_count + -row_count % ROW_MULTIPLE, values.shape[1]), np.uint8)
        quantized[:row_count] = shifted.view(np.int32)
        # Given the zero point, the kernel would sum the weights again in every call.
        bias = torch.from_numpy(self.bias - scale * zero_point * self.weight_sums)
        weights = (self.weight, self.scales, self.zero_points, bias)
        return torch.ops.onednn.qlinear_pointwise.default(
            torch.from_numpy(quantized), scale, 0, *weights, 1.0, 0, torch.float32, *self.activation
        )[:row_count]
