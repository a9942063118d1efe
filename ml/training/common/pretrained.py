"""Loading pretrained models: safetensors only, and never remote code."""

from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BitsAndBytesConfig,
)
from transformers.activations import NewGELUActivation

from ml.contracts.errors import StageError
from ml.training.common.device import get_device, uses_bfloat16

DROPOUT_KEYWORDS = ("dropout", "pdrop", "layerdrop")
# gpt-oss and Ministral 3 are published in these formats, whose kernels have no backward pass.
INFERENCE_ONLY_QUANTIZATIONS = ("mxfp4", "fp8")
LARGE_PARAMETER_COUNT = 1_000_000_000


def _load_pretrained(auto_class: Any, source: str, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(source, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise StageError(
            f'Could not load "{source}" ({reason}); give a Hub id or a directory that holds a '
            "suitable model in safetensors, with its tokenizer."
        ) from error


def load_config(source: str) -> Any:
    """Return the config of `source` with dropout disabled. Raises StageError if it cannot load.

    With dropout, a policy would differ from its reference before any training.
    """
    config = _load_pretrained(AutoConfig, source)
    _disable_dropout(config)
    quantization = getattr(config, "quantization_config", None) or {}
    if quantization.get("quant_method") in INFERENCE_ONLY_QUANTIZATIONS:
        quantization["dequantize"] = True
    return config


def _disable_dropout(config: Any) -> None:
    for name, value in config.to_dict().items():
        if isinstance(value, float) and any(keyword in name for keyword in DROPOUT_KEYWORDS):
            setattr(config, name, 0.0)
    for name in config.sub_configs:
        if (sub_config := getattr(config, name, None)) is not None:
            _disable_dropout(sub_config)


def get_generative_class(config: Any) -> Any:
    """Return the auto class that loads a model of `config` with its language-modelling head."""
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    if type(config) in MODEL_FOR_CAUSAL_LM_MAPPING:
        return AutoModelForCausalLM
    return AutoModelForImageTextToText


def load_model(
    auto_class: Any, source: str, config: Any, dtype: str = "float32", **options: Any
) -> Any:
    """Return the model of `source` on the CPU. Raises StageError if it cannot load."""
    return _load_pretrained(
        auto_class, source, config=config, dtype=dtype, use_safetensors=True, **options
    )


def load_model_on_device(
    auto_class: Any, source: str, config: Any, load_in_4bit: bool = False, **options: Any
) -> Any:
    """Return the model of `source` on the device. Raises StageError if it cannot load.

    It is in float32, except that a large model stored in bfloat16 stays so, to fit in memory.
    `load_in_4bit` quantizes its linear layers to NF4 (Dettmers et al., 2023).
    """
    if load_in_4bit:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=torch.bfloat16 if uses_bfloat16() else torch.float32,
        )
    model = load_model(auto_class, source, config, "auto", device_map=get_device(), **options)
    if model.dtype != torch.bfloat16 or not is_large_model(model):
        cast_to_float32(model)
    for layer in model.modules():
        # In evaluation mode bitsandbytes would repack a weight for a kernel with no backward pass.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
        if isinstance(layer, NewGELUActivation):
            # The same function in one kernel instead of eight.
            layer.forward = partial(nn.functional.gelu, approximate="tanh")
    return model


def cast_to_float32(model: Any) -> Any:
    """Cast the floating-point weights of `model` in place, and return it."""
    # transformers' own `float` rejects a quantized model.
    return nn.Module.float(model)


def release_weights(model: nn.Module) -> None:
    """Free the memory of `model`, even if a trainer or an optimizer still refers to it."""
    for parameter in model.parameters():
        parameter.data, parameter.grad = parameter.data.new_empty(0), None


def is_quantized(model: Any) -> bool:
    return getattr(model, "is_quantized", False)


def load_tokenizer(source: str) -> Any:
    """Return the tokenizer of `source`, with a pad token. Raises StageError if it cannot load."""
    tokenizer = _load_pretrained(AutoTokenizer, source)
    # Chat markup in a passage stays text. Set after loading, so that it is not saved with a model.
    tokenizer.split_special_tokens = True
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def prepare_for_inference(model: Any, precision: str) -> Any:
    """Freeze and return `model`, casting its linear weights once and not on every autocast pass."""
    model.eval().requires_grad_(False)
    if not uses_bfloat16(precision):
        return cast_to_float32(model)
    for layer in model.modules():
        if isinstance(layer, nn.Linear) and layer.weight.is_floating_point():
            # A new parameter, because the old one may be tied to the embedding matrix.
            layer.weight = nn.Parameter(layer.weight.bfloat16(), requires_grad=False)
    return model


def is_large_model(model: Any) -> bool:
    return model.num_parameters() > LARGE_PARAMETER_COUNT
