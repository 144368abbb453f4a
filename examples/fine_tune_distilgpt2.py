"""Fine-tunes Hugging Face's distilgpt2, unedited, on a text file. It downloads the model, about 350 MB.

./dev run python examples/fine_tune_distilgpt2.py TEXT_FILE [MODEL_DIR]
"""

import sys
from pathlib import Path

import torch
import waferloom
import waferloom.pytorch as cstorch
from transformers import AutoModelForCausalLM, AutoTokenizer
from waferloom.trainer.loggers import ProgressLogger

NAME = "distilbert/distilgpt2"
LENGTH = 64

text = Path(sys.argv[1]).read_text(encoding="utf-8-sig")[:100_000]
model_dir = Path(sys.argv[2] if len(sys.argv) > 2 else "model_dir/distilgpt2")

tokens = torch.tensor(AutoTokenizer.from_pretrained(NAME)(text, verbose=False).input_ids)
rows = tokens[: len(tokens) // LENGTH * LENGTH].view(-1, LENGTH)
batches = [{"input_ids": ids, "labels": ids} for ids in rows.split(4)[:-1]]
held_out, training = batches[:4], batches[4:]

model = AutoModelForCausalLM.from_pretrained(NAME)
trainer = waferloom.Trainer(
    device="CSX",
    model_dir=model_dir,
    model=model,
    optimizer=cstorch.optim.AdamW(model.parameters(), lr=1e-4),
    loop=waferloom.TrainingLoop(num_steps=20),
    logging=waferloom.Logging(log_steps=5),
    loggers=[ProgressLogger()],
    seed=1,
)
before = trainer.validate(held_out)
trainer.fit(training)
after = trainer.validate(held_out)
model.save_pretrained(model_dir / "exported")

exported = AutoModelForCausalLM.from_pretrained(model_dir / "exported")
with torch.no_grad():
    reloaded = sum(exported(**batch).loss.item() for batch in held_out) / len(held_out)
print(f"Held-out loss: {before:.5f} before, {after:.5f} after, {reloaded:.5f} from the exported weights on the CPU")
