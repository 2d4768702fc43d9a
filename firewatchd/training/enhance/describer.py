"""A vision-language model that answers questions about image quality."""

import cv2
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from firewatchd.core.errors import UsageError
from firewatchd.core.frame import Pixels

MAX_TOKENS = 40


class Describer:
    def __init__(self, name: str) -> None:
        """`name` is a Hugging Face repository or a local directory. Remote code is not run."""
        has_gpu = torch.cuda.is_available()
        try:
            # Tiles multiply the cost, and exposure and blur are visible without them.
            self._processor = AutoProcessor.from_pretrained(
                name, do_image_splitting=False, trust_remote_code=False
            )
            self._model = AutoModelForImageTextToText.from_pretrained(
                name, dtype="auto" if has_gpu else torch.float32, trust_remote_code=False
            ).to("cuda" if has_gpu else "cpu")
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise UsageError(f"{name}: cannot load a vision-language model: {reason}") from None
        if not self._processor.chat_template:
            raise UsageError(f"{name}: this model has no chat template. Use its instruct version")

    def __call__(self, bgr: Pixels, prompt: str) -> str:
        image = Image.fromarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
        content = [{"type": "image", "image": image}, {"type": "text", "text": prompt}]
        inputs = self._processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self._model.device, self._model.dtype)
        tokens = self._model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
        answer = tokens[0, inputs["input_ids"].shape[1] :]
        return str(self._processor.decode(answer, skip_special_tokens=True)).strip()
