"""The PyTorch side of the fine-tuning example. It downloads distilgpt2 from Hugging Face.

python distilgpt2.py export FOLDER     Write model.pt2, and a text as tokens
finetune FOLDER                        Train in C++, and write tuned.safetensors
python distilgpt2.py evaluate FOLDER   Compare the loss on held-out text before and after
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
CONTEXT = 64
HELD_OUT_ROWS = 16
MANUAL = Path(__file__).parents[2] / "docs"


class NextTokenLoss(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(NAME)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits = self.model(tokens, use_cache=False).logits
        return torch.nn.functional.cross_entropy(
            logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten()
        )


def export(folder: Path, text: str) -> None:
    tokens = torch.tensor(AutoTokenizer.from_pretrained(NAME)(text, verbose=False).input_ids)
    if len(tokens) < 2 * HELD_OUT_ROWS * CONTEXT:
        sys.exit(f"the text has {len(tokens)} tokens, and needs {2 * HELD_OUT_ROWS * CONTEXT}")
    rows = tokens.unfold(0, CONTEXT, CONTEXT).clone()

    # The mode is fixed by the export, so dropout must be on now.
    model = NextTokenLoss().train()
    shapes = {"tokens": {0: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(model, (rows[:4].clone(),), dynamic_shapes=shapes)

    # The files get their names only once all are whole.
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as unfinished:
        save_file({"tokens": rows[:-HELD_OUT_ROWS]}, Path(unfinished, "train.safetensors"))
        save_file({"tokens": rows[-HELD_OUT_ROWS:]}, Path(unfinished, "held_out.safetensors"))
        torch.export.save(program, Path(unfinished, "model.pt2"))
        for file in list(Path(unfinished).iterdir()):
            file.replace(folder / file.name)


@torch.no_grad()
def evaluate(folder: Path) -> bool:
    model = NextTokenLoss().eval()
    tokens = load_file(folder / "held_out.safetensors")["tokens"]
    before: float = model(tokens).item()
    model.load_state_dict(load_file(folder / "tuned.safetensors"))
    after: float = model(tokens).item()
    print(f"held-out loss in PyTorch: {before:.4f} before, {after:.4f} after")
    return after < before


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("action", choices=["export", "evaluate"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", type=Path, help="what to learn; Taper's manual by default")
    arguments = parser.parse_args()
    if arguments.action == "evaluate":
        return 0 if evaluate(arguments.folder) else 1
    files = [arguments.text] if arguments.text else sorted(MANUAL.glob("*.md"))
    export(arguments.folder, "\n".join(file.read_text(encoding="utf-8") for file in files))
    return 0


if __name__ == "__main__":
    sys.exit(main())
