"""Fits a line with a compiled training step, and prints its slope and intercept."""

import torch

line = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(line.parameters(), lr=0.5)
model = torch.compile(line, backend="taper", fullgraph=True, options={"fallback": False})
x = torch.linspace(-1, 1, 8).unsqueeze(1)
for _ in range(50):
    optimizer.zero_grad()
    (model(x) - (3 * x + 2)).square().mean().backward()
    optimizer.step()
print(f"{line.weight.item():.3f} {line.bias.item():.3f}")
