"""Image vectors from a Hugging Face vision model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from jaxtyping import Float

from data_store.devices import get_default_device
from data_store.encoders.identity import EncoderIdentity
from data_store.encoders.pretrained import load_pretrained
from data_store.io.images import open_image

_IMAGES_PER_BATCH = 16


class VisionEncoder:
    def __init__(self, identity: EncoderIdentity) -> None:
        load_processor = partial(transformers.AutoImageProcessor.from_pretrained, backend="pil")
        self._processor = load_pretrained(identity, load_processor)
        model = load_pretrained(identity, transformers.AutoModel.from_pretrained)
        self._model = getattr(model, "vision_model", model).eval().to(get_default_device())

    @torch.inference_mode()
    def encode(self, paths: Sequence[str]) -> Float[np.ndarray, "paths dimension"]:
        """Return the spatial mean of the last hidden state for each image file."""
        distinct_paths = list(dict.fromkeys(paths))
        vectors_by_path: dict[str, np.ndarray] = {}
        for start in range(0, len(distinct_paths), _IMAGES_PER_BATCH):
            batch_paths = distinct_paths[start : start + _IMAGES_PER_BATCH]
            images = [open_image(Path(path)) for path in batch_paths]
            pixels = self._processor(images, return_tensors="pt").pixel_values
            output = self._model(pixel_values=pixels.to(self._model.device, self._model.dtype))
            states = output.last_hidden_state
            # A convolutional model returns [batch, channels, height, width].
            vectors = states.mean((2, 3) if states.ndim == 4 else 1)
            vectors_by_path.update(zip(batch_paths, vectors.float().cpu().numpy(), strict=True))
        return np.stack([vectors_by_path[path] for path in paths])
