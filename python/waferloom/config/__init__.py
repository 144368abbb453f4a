"""Configs as dataclasses. The built-in ones get their fields, defaults and checks from the C++ config classes."""

from waferloom.config import registry
from waferloom.config._base import BaseConfig, ConfigError, config_field, required
from waferloom.config._sections import (
    BertConfig,
    BertModelConfig,
    DataConfig,
    GPT2Config,
    GPT2ModelConfig,
    ModelConfig,
    OptimizerConfig,
    RunConfig,
    SparsityConfig,
    model_config_for,
)
from waferloom.config.registry import register_config

BaseModelConfig = ModelConfig

__all__ = [
    "BaseConfig",
    "BaseModelConfig",
    "BertConfig",
    "BertModelConfig",
    "ConfigError",
    "DataConfig",
    "GPT2Config",
    "GPT2ModelConfig",
    "ModelConfig",
    "OptimizerConfig",
    "RunConfig",
    "SparsityConfig",
    "config_field",
    "model_config_for",
    "register_config",
    "registry",
    "required",
]
