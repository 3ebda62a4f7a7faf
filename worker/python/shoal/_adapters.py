"""Divides a model of the PEFT library into its adapter, which the job holds, and its base."""

import copy
import dataclasses
import json
import logging
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch

from shoal._base import checksum_of
from shoal._tensors import Slot, all_slots

_CONFIG_FILE = "adapter_config.json"
_WEIGHTS_FILE = "adapter_model.safetensors"
# An adapter's file names tensors as a PeftModel does, which holds the model under this name.
_PEFT_MODEL_PREFIX = "base_model.model."


@dataclasses.dataclass(frozen=True)
class Adapter:
    """The defaults describe a model without PEFT, all of which the job holds."""

    base: list[Slot] = dataclasses.field(default_factory=list)
    base_name: str = ""
    export_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The names in the adapter's file, by a tensor's first name in the model."""
    files: dict[str, str] = dataclasses.field(default_factory=dict)
    """It is empty unless the export is an adapter folder."""
    scaling: str = ""
    """The settings beside lora_alpha that change what the adapter's values mean, if any is set."""

    @property
    def base_ids(self) -> set[int]:
        return {id(slot.tensor) for slot in self.base}

    def offer(self) -> dict[str, Any]:
        """Returns the fields of the binding's offer."""
        fields: dict[str, Any] = {}
        if self.files:
            # The shapes show a change of the rank, but not one of the scale.
            fields = {"weights_file": _WEIGHTS_FILE, "meaning_fields": {_CONFIG_FILE: "lora_alpha"}}
        if self.base:
            compared = [slot for slot in self.base if not _is_replaced(slot)]
            fields["base_checksum"] = checksum_of(compared, self.scaling)
            fields["base_name"] = self.base_name + (self.scaling and f" with {self.scaling}")
        return fields


def _is_replaced(slot: Slot) -> bool:
    """Whether a trained copy takes its place. A new head is random, and differs among workers."""
    return all(".original_module." in name for name in slot.names)


def _scaling_of(config: Any) -> str:
    settings = {name: getattr(config, name, None) for name in ("use_rslora", "alpha_pattern")}
    return ", ".join(
        f"{name}={json.dumps(value, sort_keys=True)}" for name, value in settings.items() if value
    )


def _config_text(config: Any, base_name: str) -> str:
    config = copy.copy(config)
    config.inference_mode, config.base_model_name_or_path = True, base_name or None
    for name, value in vars(config).items():
        if isinstance(value, set):  # The order of a set differs from process to process.
            setattr(config, name, sorted(value))
    with tempfile.TemporaryDirectory() as folder:
        config.save_pretrained(folder)
        return json.dumps(json.loads((Path(folder) / _CONFIG_FILE).read_bytes()), indent=2) + "\n"


def _names_in_file(model: Any, adapter: str, slots: list[Slot]) -> dict[str, list[str]] | None:
    """Returns None if the file has a tensor that PEFT computes when it saves."""
    import peft

    state = model.state_dict(keep_vars=True)
    saved = peft.get_peft_model_state_dict(model, state_dict=state, adapter_name=adapter)
    prefix = "" if isinstance(model, peft.PeftModel) else _PEFT_MODEL_PREFIX
    names: dict[int, list[str]] = {id(slot.tensor): [] for slot in slots}
    for name, tensor in saved.items():
        if id(tensor) not in names:
            return None
        names[id(tensor)].append(prefix + name)
    for slot in slots:
        # PEFT would not save these, but it loads them, and they are part of what was trained.
        if not slot.frozen and not names[id(slot.tensor)]:
            names[id(slot.tensor)] = [prefix + name for name in slot.names]
    return {slot.name: names[id(slot.tensor)] for slot in slots if names[id(slot.tensor)]}


def find_adapter(model: torch.nn.Module, tables: Collection[int]) -> Adapter:
    """`tables` has the `id`s of the weights that are tables, which the job always holds."""
    configs = getattr(model, "peft_config", None)
    if not isinstance(configs, dict) or not configs:
        return Adapter()
    slots = [slot for slot in all_slots(model) if slot.tensor.numel() > 0]
    adapter, config = next(iter(configs.items()))
    base_name = str(config.base_model_name_or_path or getattr(model, "name_or_path", "") or "")
    names = _names_in_file(model, adapter, slots) if len(configs) == 1 and not tables else None
    if names is None:
        logging.getLogger("shoal").warning(
            "The export will hold the trained tensors, but will be no adapter folder, since the "
            "model has several adapters, tables, or an adapter that PEFT computes when it saves. "
            "Call model.save_pretrained after the loop."
        )
    others = [slot for slot in slots if slot.name not in (names or {})]
    base = [slot for slot in others if slot.frozen and id(slot.tensor) not in tables]
    if slot := next((slot for slot in base if slot.tensor.is_meta), None):
        raise ValueError(f"tensor {slot.name} is on the meta device, and so has no values")
    files = {} if names is None else {_CONFIG_FILE: _config_text(config, base_name)}
    return Adapter(base, base_name, names or {}, files, _scaling_of(config))
